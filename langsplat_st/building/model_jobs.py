"""The jobs of a build that run a model. Each runs on a `Worker`, here or on a cluster."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from langsplat_st.models.embedder import Embedder, EmbedderSettings
from langsplat_st.models.masks import LEVELS, Masks, packed, resized, unpacked
from langsplat_st.models.model_files import ModelId
from langsplat_st.models.regions import Tile
from langsplat_st.models.sam_image import Encoding
from langsplat_st.models.segmenter import Segmenter, SegmenterSettings, mask_shape
from langsplat_st.support.errors import SetupError
from langsplat_st.support.jobs import Worker

Model = TypeVar("Model", Segmenter, Embedder)
Packed = dict[str, np.ndarray]  # masks, from `packed`


def find_segmenter(name: str) -> ModelId:
    """Downloads the weights if necessary, but does not load them."""
    return Segmenter(name, torch.device("cpu")).id


def find_embedder(name: str) -> tuple[ModelId, int, bool]:
    """The model, its width, and whether it can pool. Downloads the weights if necessary, but does not load them."""
    embedder = Embedder(name, torch.device("cpu"))
    return embedder.id, embedder.width, embedder.can_pool


def segment(
    worker: Worker,
    model: ModelId,
    settings: SegmenterSettings,
    pixels: Tensor,
    encoding: Encoding,
    is_plain: Tensor,
) -> tuple[Packed, Encoding]:
    """A picture's masks, and its encoding, which is made here if the given one is empty."""
    segmenter = _loaded(worker, Segmenter, model)
    if settings.rules == "langsplat":
        return packed(segmenter.segment_as_langsplat(pixels, settings, worker.report)), {}
    encoding = encoding or segmenter.encode(pixels, settings.size)
    return packed(segmenter.segment(pixels, encoding, settings, is_plain)), encoding


def outline(
    worker: Worker,
    model: ModelId,
    settings: SegmenterSettings,
    pixels: Tensor,
    encoding: Encoding,
    roughs: Tensor,
) -> tuple[Packed, Encoding]:
    """Like `segment`, but with one mask for each rough mask [B,h,w]. Those have no level."""
    segmenter = _loaded(worker, Segmenter, model)
    encoding = encoding or segmenter.encode(pixels, settings.size)
    masks = segmenter.outline(encoding, roughs, mask_shape(pixels, settings.size))
    return packed(Masks(masks, torch.zeros(len(masks), len(LEVELS), dtype=torch.bool))), encoding


def embed_masks(
    worker: Worker, model: ModelId, pixels: Tensor, masks: Packed, settings: EmbedderSettings
) -> Tensor:
    return _loaded(worker, Embedder, model).embed_masks(pixels, _on(pixels, masks), settings)


def embed_tiles(
    worker: Worker, model: ModelId, pixels: Tensor, masks: Packed, tiles: Sequence[Tile]
) -> Tensor:
    return _loaded(worker, Embedder, model).embed_tiles(pixels, _on(pixels, masks), tiles)


def _on(pixels: Tensor, masks: Packed) -> Tensor:
    return resized(unpacked(masks).pixels, pixels.shape[:2])


def _loaded(worker: Worker, kind: type[Model], expected: ModelId) -> Model:
    model = worker.model(kind, expected.name, worker.device)
    if model.id.sha256 != expected.sha256:
        raise SetupError(f"{expected.name}: a machine of the cluster has other weights under this name.")
    return model
