"""Unit vectors."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize


def spread_over_sphere(count: int) -> Tensor:
    """Unit vectors [count,3], spread evenly along a spiral that turns by the golden angle."""
    steps = torch.arange(count)
    z, angles = 1 - (2 * steps + 1) / count, steps * math.pi * (3 - math.sqrt(5))
    ring = (1 - z * z).sqrt()
    return torch.stack([ring * angles.cos(), ring * angles.sin(), z], dim=1)


def level_frame(up: Tensor) -> Tensor:
    """A rotation [3,3] whose rows are two horizontal directions and the unit vector `up`.

    The first row is the horizontal direction nearest to the x axis, or to the y axis if `up` is close to x.
    """
    hint = torch.eye(3)[int(up[0].abs() > 0.9)]
    first = normalize(hint - (hint @ up) * up, dim=0)
    return torch.stack([first, torch.linalg.cross(up, first), up])


def bearing(frame: Tensor, turn: float, tilt: float) -> Tensor:
    """The unit vector [3] at an azimuth `turn` and an elevation `tilt`, both in degrees.

    `frame` comes from `level_frame`. The azimuth is measured from its first row towards its second.
    """
    turn, tilt = math.radians(turn), math.radians(tilt)
    return (
        torch.tensor([math.cos(tilt) * math.cos(turn), math.cos(tilt) * math.sin(turn), math.sin(tilt)])
        @ frame
    )
