"""Lens distortion, in OpenCV's two models."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Lens:
    """Bends the tangents (x/z, y/z) of a pinhole camera into those at which a photo shows the same rays."""

    radial: tuple[float, ...] = ()  # of r^2, r^4, ...
    divisor: tuple[float, ...] = ()  # the same, for the denominator of OpenCV's rational model
    tangential: tuple[float, float] = (0.0, 0.0)  # OpenCV's (p2, p1), which turns with the image like (x, y)
    fisheye: bool = False  # the polynomial is then in the ray's angle, not its tangent

    @property
    def bends(self) -> bool:
        return self.fisheye or any((*self.radial, *self.divisor, *self.tangential))

    def distort(self, tangents: Tensor) -> Tensor:
        """[...,2] to [...,2]."""
        if self.fisheye:
            radius = tangents.norm(dim=-1, keepdim=True).clamp(min=1e-12)
            tangents = tangents * (radius.atan() / radius)
        r2 = tangents.square().sum(-1, keepdim=True)

        def polynomial(coefficients: tuple[float, ...]) -> Tensor:
            return sum((k * r2 ** (i + 1) for i, k in enumerate(coefficients)), torch.ones_like(r2))

        p = tangents.new_tensor(self.tangential)
        gain = polynomial(self.radial) / polynomial(self.divisor) + 2 * (tangents * p).sum(-1, keepdim=True)
        return tangents * gain + r2 * p
