"""Colours for features: one PCA for a whole scene, so that a thing keeps its colour from view to view."""

from functools import cache

import torch
from torch import Tensor

from langsplat_st.language.fields import Field
from langsplat_st.language.masks import LEVELS

_SAMPLED_GAUSSIANS = 4096


class Palette:
    def __init__(self, field: Field) -> None:
        self._field, self.colors = field, cache(self._colors)
        samples = (
            torch.cat([field.features(level, self._some_covered(level)) for level in LEVELS]).cpu().double()
        )
        centred = samples - samples.mean(0)
        axes = torch.linalg.eigh(centred.T @ centred).eigenvectors.flip(1)[:, :3]
        axes = (
            axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()
        )  # the solver's signs are arbitrary
        self._axes = axes.float().to(field.device)
        self._low, self._high = (
            (samples @ axes).float().quantile(torch.tensor([0.01, 0.99]), dim=0).to(field.device)
        )

    def _some_covered(self, level: int) -> Tensor:
        covered = self._field.covered(level).nonzero()[:, 0]
        return covered[:: len(covered) // _SAMPLED_GAUSSIANS + 1]

    def _colors(self, level: int) -> Tensor:
        """[N,3] in [0, 1]. Gaussians with no feature are black."""
        covered = self._field.covered(level)
        parts = torch.arange(len(covered), device=covered.device).split(_SAMPLED_GAUSSIANS)
        projected = torch.cat([self._field.features(level, ids) @ self._axes for ids in parts])
        return ((projected - self._low) / (self._high - self._low).clamp(min=1e-6)).clamp(0, 1) * covered[
            :, None
        ]
