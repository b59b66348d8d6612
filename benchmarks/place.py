"""Scores a scene's answers in 3D against the true positions of things.

python -m benchmarks.place SCENE THINGS.json

The file maps each query to its true instances, as [x, y, z, radius], or to [] if the thing is absent. An answer is
right if its centre is within the radius of a true instance, or within 0.4. Each true instance counts once.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

import langsplat_st as ls

LEAST_RADIUS = 0.4


def scored(scene: ls.Scene, text: str, truth: list[list[float]]) -> Counter[str]:
    finding = scene.find(text)
    if not truth:
        return Counter(absent=1, imagined=int(finding.found))
    centres = np.array([i.center.tolist() for i in finding.instances() if finding.found]).reshape(-1, 3)
    places = np.array(truth)
    fits = np.linalg.norm(centres[:, None] - places[:, :3], axis=2) <= places[:, 3].clip(min=LEAST_RADIUS)
    located = int(fits[linear_sum_assignment(fits, maximize=True)].sum())
    return Counter(
        present=1, first=int(fits[:1].any()), true=len(truth), listed=len(centres), located=located
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", type=Path)
    parser.add_argument("things", type=Path)
    options = parser.parse_args()
    scene, total = ls.Scene.open(options.scene), Counter[str]()
    for text, truth in json.loads(options.things.read_text(encoding="utf-8")).items():
        counts = scored(scene, text, truth)
        total.update(counts)
        print(f"{text:20} score {scene.find(text).score:.2f}", dict(counts))
    print(f"The first answer is right for {total['first']} of {total['present']} present things.")
    print(
        f"{total['located']} of {total['true']} true instances are located, among {total['listed']} listed."
    )
    print(f"{total['imagined']} of {total['absent']} absent things are found.")


if __name__ == "__main__":
    main()
