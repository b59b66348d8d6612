"""The "smallest three" quaternion packing, which several formats use."""

import torch
from torch import Tensor


def from_smallest_three(others: Tensor, largest_at: Tensor) -> Tensor:
    """Rebuilds unit quaternions [N,4] whose largest component was omitted and is positive.

    `others` [N,3] holds the remaining components in order, and `largest_at` [N] is the index of the omitted one.
    """
    largest = (1 - others.square().sum(1, keepdim=True)).clamp(min=0).sqrt()
    places = torch.tensor([[3, 0, 1, 2], [0, 3, 1, 2], [0, 1, 3, 2], [0, 1, 2, 3]])
    return torch.cat([others, largest], dim=1).gather(1, places[largest_at.long()])
