"""The jobs of a build that run a model. Each runs on a `Worker`, here or on a cluster."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from langsplat_st.models.embedder import Embedder, EmbedderSettings
from langsplat_st.models.masks import packed, unpacked
from langsplat_st.models.model_files import ModelId
from langsplat_st.models.regions import Tile
from langsplat_st.models.segmenter import Segmenter, SegmenterSettings
from langsplat_st.support.errors import SetupError
from langsplat_st.support.jobs import Worker

Model = TypeVar("Model", Segmenter, Embedder)


def find_segmenter(settings: SegmenterSettings) -> ModelId:
    """Downloads the weights if necessary, but does not load them."""
    return Segmenter(settings, torch.device("cpu")).id


def find_embedder(name: str) -> tuple[ModelId, int, bool]:
    """The model, its width, and whether it can pool. Downloads the weights if necessary, but does not load them."""
    embedder = Embedder(name, torch.device("cpu"))
    return embedder.id, embedder.width, embedder.can_pool


def segment(
    worker: Worker, model: ModelId, settings: SegmenterSettings, pixels: Tensor
) -> dict[str, np.ndarray]:
    segmenter = worker.model(Segmenter, settings.model_copy(update={"model": model.name}), worker.device)
    return packed(_checked(segmenter, model).segment(pixels, worker.report))


def embed_masks(
    worker: Worker, model: ModelId, settings: EmbedderSettings, pixels: Tensor, masks: np.ndarray
) -> Tensor:
    """`masks` are packed, with a bit for each pixel."""
    return _embedder(worker, model).embed_masks(pixels, unpacked(masks, pixels.shape[1]), settings)


def embed_tiles(
    worker: Worker, model: ModelId, pixels: Tensor, masks: np.ndarray, tiles: Sequence[Tile]
) -> Tensor:
    return _embedder(worker, model).embed_tiles(pixels, unpacked(masks, pixels.shape[1]), tiles)


def _embedder(worker: Worker, model: ModelId) -> Embedder:
    return _checked(worker.model(Embedder, model.name, worker.device), model)


def _checked(model: Model, expected: ModelId) -> Model:
    if model.id.sha256 != expected.sha256:
        raise SetupError(f"{expected.name}: a machine of the cluster has other weights under this name.")
    return model
