"""Lifts masks onto Gaussians by counting (Gaussian, mask) pairs in id buffers. Nothing is trained."""

import torch
from pydantic import BaseModel, ConfigDict
from pydantic import Field as Setting
from torch import Tensor

from langsplat_st.language.field import Field
from langsplat_st.language.masks import LEVELS, Masks

# Pixels of "no segment" that every Gaussian starts with, so that one stray sample cannot light it fully.
_PRIOR_PIXELS = 0.5


class LiftingSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    spp: int = Setting(ge=1, le=256)
    segments_per_gaussian: int = Setting(ge=1, le=64)


class Lifter:
    """Takes views one at a time, and keeps only each Gaussian's heaviest segments."""

    def __init__(self, count: int, settings: LiftingSettings) -> None:
        shape = (len(LEVELS), count, settings.segments_per_gaussian)
        self._segments = torch.zeros(shape, dtype=torch.int32)
        self._weights = torch.zeros(shape)  # in pixels
        self._masked = torch.zeros(shape[:2])  # the sum of all weights, those that were not kept included
        self._visible = torch.zeros(count)
        self._embeddings: list[Tensor] = []
        self._views: list[int] = []

    @property
    def lifted_anything(self) -> bool:
        return bool(self._views)

    def add(self, view: int, ids: Tensor, masks: Masks, embeddings: Tensor) -> None:
        """`ids` is [S,H,W], at the size of the masks."""
        seen, local = ids.unique(return_inverse=True)
        real = seen >= 0

        def pixels_won(samples: Tensor) -> Tensor:
            return torch.bincount(samples.flatten(), minlength=len(seen))[real] / len(ids)

        gaussians = seen[real].long()
        self._visible[gaussians] += pixels_won(local)
        for mask, levels, embedding in zip(masks.pixels, masks.levels, embeddings, strict=True):
            weights = pixels_won(local[:, mask])
            touched = weights > 0
            if not touched.any():  # such as the sky: an answer there could not be shown
                continue
            for level in levels.nonzero()[:, 0].tolist():
                self._offer(level, gaussians[touched], weights[touched], len(self._views))
            self._embeddings.append(embedding)
            self._views.append(view)

    def _offer(self, level: int, gaussians: Tensor, weights: Tensor, segment: int) -> None:
        self._masked[level, gaussians] += weights
        lightest, places = self._weights[level, gaussians].min(1)
        better = weights > lightest
        self._weights[level, gaussians[better], places[better]] = weights[better]
        self._segments[level, gaussians[better], places[better]] = segment

    def field(self) -> Field:
        # Masks overlap, so they can claim more pixels than the Gaussian won.
        share = self._masked / (torch.maximum(self._masked, self._visible) + _PRIOR_PIXELS)
        weights = self._weights * (share / self._weights.sum(2).clamp(min=1e-12))[..., None]
        segments = self._segments.short() if len(self._views) <= 2**15 else self._segments
        views = torch.tensor(self._views, dtype=torch.int32)
        return Field(segments, weights.half(), torch.stack(self._embeddings).float(), views)
