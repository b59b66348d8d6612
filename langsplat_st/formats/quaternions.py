"""Ways to pack a quaternion into three numbers, which several formats use."""

import math

import torch
from torch import Tensor


def packed_smallest_three(quats: Tensor) -> Tensor:
    """Packs quaternions [N,4] as SPZ does, into int32 [N].

    The top two bits are the index of the largest component. Each other component, in order, has a sign and nine bits.
    """
    units = torch.nn.functional.normalize(quats).nan_to_num()
    largest_at = units.abs().argmax(1, keepdim=True)
    places = torch.arange(3) + (torch.arange(3) >= largest_at)
    others = units.gather(1, places) * units.gather(1, largest_at).sign()
    fields = (others.abs() * (511 / math.sqrt(0.5))).round().clamp(max=511).int() | (others < 0).int() << 9
    return largest_at[:, 0].int() << 30 | fields[:, 0] << 20 | fields[:, 1] << 10 | fields[:, 2]


def from_exponential_map(points: Tensor) -> Tensor:
    """Unit wxyz quaternions [N,4] from points [N,3] on the rotations' axes. A length of 1 is a half turn."""
    lengths = points.norm(dim=1, keepdim=True)
    return torch.cat([(math.pi / 2 * lengths).cos(), points * math.pi / 2 * (lengths / 2).sinc()], dim=1)


def from_smallest_three(others: Tensor, largest_at: Tensor) -> Tensor:
    """Rebuilds unit quaternions [N,4] whose largest component was omitted and is positive.

    `others` [N,3] holds the remaining components in order, and `largest_at` [N] is the index of the omitted one.
    """
    largest = (1 - others.square().sum(1, keepdim=True)).clamp(min=0).sqrt()
    places = torch.tensor([[3, 0, 1, 2], [0, 3, 1, 2], [0, 1, 3, 2], [0, 1, 2, 3]])
    return torch.cat([others, largest], dim=1).gather(1, places[largest_at.long()])
