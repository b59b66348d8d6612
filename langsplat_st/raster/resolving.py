"""Resolved blending, on any device: the samples' winners are found, and then each block's few are blended exactly."""

from collections.abc import Iterator

import torch
from torch import Tensor

from langsplat_st.raster.memory import empty
from langsplat_st.raster.stages import MOST_RESOLVED, BlendGradient, Order, Screen, Stages


def blend(
    stages: Stages, screen: Screen, order: Order, ids: Tensor, rows: Tensor, image: Tensor, alphas: Tensor
) -> None:
    """Writes `image` [H,W,D] and `alphas` [H,W,1], from the winners `ids` [S,H,W]."""
    if len(ids) <= MOST_RESOLVED:
        return stages.resolve(screen, order, ids, rows, image, alphas)
    parts = empty(image.shape, image.device), torch.empty_like(alphas)
    totals = image.zero_(), alphas.zero_()
    for some, share in _passes(ids):
        stages.resolve(screen, order, some, rows, *parts)
        for total, part in zip(totals, parts, strict=True):
            total.add_(part, alpha=share)


def blend_backward(
    stages: Stages, screen: Screen, order: Order, ids: Tensor, rows: Tensor, gradient: BlendGradient
) -> None:
    for some, share in _passes(ids):
        own = (
            gradient
            if share == 1
            else gradient._replace(image=share * gradient.image, alphas=share * gradient.alphas)
        )
        stages.resolve_backward(screen, order, some, rows, own)


def _passes(ids: Tensor) -> Iterator[tuple[Tensor, float]]:
    """Runs of samples of about equal length, each with its share of them all."""
    return ((some, len(some) / len(ids)) for some in ids.tensor_split(-(-len(ids) // MOST_RESOLVED)))
