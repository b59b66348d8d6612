"""Finds a sky: a far shell round the scene, which may have many more Gaussians than the scene itself."""

import torch
from torch import Tensor

from langsplat_st.geometry.directions import spread_over_sphere
from langsplat_st.geometry.grids import pooled

_SAMPLE, _TRIES = 20_000, 4
_CELLS = 8  # in the sky's radius, on the grid that finds the densest places
# As fractions of the sky's distance: the shell begins at the second, and from the first to there is almost nothing.
_GAP = (0.4, 0.6)
_MOST_IN_GAP = 0.05  # as a fraction of the shell's Gaussians
_FEWEST_INSIDE = 0.005  # as a fraction of all the Gaussians
_DIRECTIONS, _LEAST_COVER = 100, 0.2  # a sky covers at least this fraction of the directions from the scene


def find_sky(means: Tensor) -> Tensor:
    """Which of the Gaussians at `means` [G,3] are sky. The scene is looked for where they are densest."""
    some, none = means[:: len(means) // _SAMPLE + 1], torch.zeros(len(means), dtype=torch.bool)
    middle = some.median(0).values
    if not (size := float((some - middle).norm(dim=1).quantile(0.9))):
        return none
    places, counts, _ = pooled(some - middle, size / _CELLS)
    for centre in places[counts.argsort(descending=True, stable=True)[:_TRIES]] + middle:
        distances = (some - centre).norm(dim=1)
        near, edge = (fraction * distances.quantile(0.9) for fraction in _GAP)
        shell, inside = some[distances > edge], int((distances <= near).sum())
        in_gap = len(some) - len(shell) - inside
        if in_gap > _MOST_IN_GAP * len(shell) or inside < max(in_gap, _FEWEST_INSIDE * len(some), 20):
            continue
        directions = ((shell - centre) @ spread_over_sphere(_DIRECTIONS).T).argmax(1)
        if len(directions.unique()) >= _LEAST_COVER * _DIRECTIONS:
            return (means - centre).norm(dim=1) > edge
    return none
