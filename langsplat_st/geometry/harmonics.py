"""The real spherical harmonics that view-dependent colour is stored in, with the order and signs of 3DGS."""

import math

import torch
from torch import Tensor


def harmonics(degree: int, directions: Tensor) -> Tensor:
    """The basis [N,(degree+1)^2] at `directions` [N,3], by the recurrence for associated Legendre functions."""
    x, y, z = torch.nn.functional.normalize(directions).T
    basis: dict[int, Tensor] = {}
    cosine, sine = torch.ones_like(x), torch.zeros_like(x)  # (x + iy)^m
    for m in range(degree + 1):
        previous, legendre = (
            torch.zeros_like(z),
            torch.full_like(z, (-1) ** m * math.prod(range(1, 2 * m, 2))),
        )
        for n in range(m, degree + 1):
            norm = math.sqrt((2 * n + 1) / (4 * math.pi) * math.factorial(n - m) / math.factorial(n + m))
            waves = {m: math.sqrt(2) * cosine, -m: math.sqrt(2) * sine} if m else {0: cosine}
            basis |= {n * (n + 1) + order: norm * legendre * wave for order, wave in waves.items()}
            previous, legendre = legendre, ((2 * n + 1) * z * legendre - (n + m) * previous) / (n - m + 1)
        cosine, sine = x * cosine - y * sine, x * sine + y * cosine
    return torch.stack([basis[k] for k in range(len(basis))], dim=1)
