"""The fitted scorers. Each is a weighted sum of named features that have no units.

`python -m benchmarks.fit` finds the weights from labelled scenes, and writes them to weights.json.
"""

import json
from collections.abc import Mapping
from importlib import resources

import numpy as np

Features = Mapping[str, np.ndarray]
Weights = Mapping[str, Mapping[str, float]]  # for each scorer, the weight of each feature

FITTED: Weights = json.loads(
    (resources.files("langsplat_st.things") / "weights.json").read_text(encoding="utf-8")
)


def logits(weights: Mapping[str, float], features: Features) -> np.ndarray:
    return np.sum([weights[name] * values for name, values in features.items()], axis=0) + weights["bias"]
