"""Unit vectors."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize


def spread_over_sphere(count: int) -> Tensor:
    """[count,3], evenly, along a spiral that turns by the golden angle."""
    steps = torch.arange(count)
    z, angles = 1 - (2 * steps + 1) / count, steps * math.pi * (3 - math.sqrt(5))
    ring = (1 - z * z).sqrt()
    return torch.stack([ring * angles.cos(), ring * angles.sin(), z], dim=1)


def level_frame(up: Tensor) -> Tensor:
    """[3,3]: two level directions and `up`, as the rows of a rotation. The first is the nearest to x, or else to y."""
    hint = torch.eye(3)[int(up[0].abs() > 0.9)]
    first = normalize(hint - (hint @ up) * up, dim=0)
    return torch.stack([first, torch.linalg.cross(up, first), up])


def bearing(frame: Tensor, turn: float, tilt: float) -> Tensor:
    """A direction, by its angles in degrees: round the frame's up from its first row, and above the level."""
    turn, tilt = math.radians(turn), math.radians(tilt)
    return (
        torch.tensor([math.cos(tilt) * math.cos(turn), math.cos(tilt) * math.sin(turn), math.sin(tilt)])
        @ frame
    )
