"""Groups points into the cubic cells of a voxel grid."""

import torch
from torch import Tensor


def cell_keys(points: Tensor, size: Tensor | float) -> Tensor:
    """An int64 key [P] that identifies each point's cell. Points [P,3] must be within 2^20 cells of the origin."""
    corners = (points / size).floor().clamp(-(2**20), 2**20 - 1).long() + 2**20
    return corners[:, 0] << 42 | corners[:, 1] << 21 | corners[:, 2]


def pooled(points: Tensor, size: float) -> tuple[Tensor, Tensor, Tensor]:
    """The mean [C,3] and count [C] of the points in each occupied cell, and each point's cell index [P]."""
    _, cells, counts = cell_keys(points, size).unique(return_inverse=True, return_counts=True)
    return torch.zeros(len(counts), 3).index_add_(0, cells, points) / counts[:, None], counts, cells
