"""Cuts space into cubes."""

from torch import Tensor


def cell_keys(points: Tensor, size: Tensor | float) -> Tensor:
    """One integer for each cell, for points [P,3] within a million cells of the origin."""
    corners = (points / size).floor().clamp(-(2**20), 2**20 - 1).long() + 2**20
    return corners[:, 0] << 42 | corners[:, 1] << 21 | corners[:, 2]
