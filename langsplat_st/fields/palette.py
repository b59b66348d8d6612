"""Colours for features: one PCA for a whole scene, so that a thing keeps its colour from view to view."""

import torch
from torch import Tensor

from langsplat_st.fields.base import LanguageField
from langsplat_st.models.masks import LEVELS
from langsplat_st.support.caches import RecentValues

_SAMPLED_GAUSSIANS = 4096


class Palette:
    def __init__(self, field: LanguageField) -> None:
        self._field = field
        self._by_level: RecentValues[int, Tensor] = RecentValues(len(LEVELS))
        samples = (
            torch.cat([field.features(level, self._some_covered(level)) for level in LEVELS]).cpu().double()
        )
        centred = samples - samples.mean(0)
        axes = torch.linalg.eigh(centred.T @ centred).eigenvectors.flip(1)[:, :3]
        # The sign of an eigenvector is arbitrary, so make its largest component positive.
        axes = axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()
        self._axes = axes.float().to(field.device)
        self._low, self._high = (
            (samples @ axes).float().quantile(torch.tensor([0.01, 0.99]), dim=0).to(field.device)
        )

    def colors(self, level: int) -> Tensor:
        """[N,3] in [0, 1]. Gaussians with no feature are black."""
        return self._by_level.get(level, self._colors)

    def _some_covered(self, level: int) -> Tensor:
        covered = self._field.covered(level).nonzero()[:, 0]
        return covered[:: len(covered) // _SAMPLED_GAUSSIANS + 1]

    def _colors(self, level: int) -> Tensor:
        covered = self._field.covered(level)
        parts = torch.arange(len(covered), device=covered.device).split(_SAMPLED_GAUSSIANS)
        projected = torch.cat([self._field.features(level, ids) @ self._axes for ids in parts])
        return ((projected - self._low) / (self._high - self._low).clamp(min=1e-6)).clamp(0, 1) * covered[
            :, None
        ]
