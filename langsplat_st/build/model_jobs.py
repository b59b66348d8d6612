"""What a cluster's worker does for a build. It loads each model once."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from langsplat_st.errors import SetupError
from langsplat_st.language.embedder import Embedder, EmbedderSettings
from langsplat_st.language.masks import packed, unpacked
from langsplat_st.language.model_files import ModelId
from langsplat_st.language.segmenter import Segmenter, SegmenterSettings


def segment(
    device: torch.device,
    kind: Callable[..., Segmenter],
    settings: SegmenterSettings,
    model: ModelId,
    pixels: Tensor,
) -> dict[str, np.ndarray]:
    located = settings.model_copy(update={"model": model.name})
    return packed(_loaded(kind, located, device, model).segment(pixels, lambda done: None))


def embed(
    device: torch.device,
    kind: Callable[..., Embedder],
    settings: EmbedderSettings,
    model: ModelId,
    pixels: Tensor,
    masks: np.ndarray,
) -> Tensor:
    return _loaded(kind, model.name, device, model).embed_masks(
        pixels, unpacked(masks, pixels.shape[1]), settings
    )


@cache
def _loaded(kind: Callable[..., Any], argument: Any, device: torch.device, expected: ModelId) -> Any:
    model = kind(argument, device)
    if model.id.sha256 != expected.sha256:
        raise SetupError(f"{expected.name}: a machine of the cluster has other weights under this name.")
    return model
