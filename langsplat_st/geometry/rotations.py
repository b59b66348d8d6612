"""Rotations."""

import torch
from torch import Tensor


def rotations(quats: Tensor) -> Tensor:
    """Rotation matrices [N,3,3] from wxyz quaternions [N,4] of any length, by R = I + 2 w [v]x + 2 [v]x^2."""
    w, x, y, z = (quats / quats.norm(dim=1, keepdim=True)).T
    zero = torch.zeros_like(w)
    skew = torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], dim=1).view(-1, 3, 3)
    return torch.eye(3).to(quats) + 2 * w[:, None, None] * skew + 2 * skew @ skew
