"""Lens distortion, in OpenCV's two models."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Lens:
    """Lens distortion, in OpenCV's standard or fisheye model. The default is no distortion.

    Attributes:
        radial: The radial coefficients, of r^2, r^4 and so on.
        divisor: The coefficients of r^2, r^4 and so on in the denominator of OpenCV's rational model.
        tangential: OpenCV's (p2, p1). In this order, the pair rotates with the image like a vector (x, y).
        fisheye: Whether r is the ray's angle from the optical axis, instead of that angle's tangent.
    """

    radial: tuple[float, ...] = ()
    divisor: tuple[float, ...] = ()
    tangential: tuple[float, float] = (0.0, 0.0)
    fisheye: bool = False

    @property
    def bends(self) -> bool:
        """Whether the lens has any distortion."""
        return self.fisheye or any((*self.radial, *self.divisor, *self.tangential))

    def distort(self, tangents: Tensor) -> Tensor:
        """Maps rays of an ideal pinhole camera to where the photo shows them.

        Args:
            tangents: [...,2], the normalised image coordinates (x/z, y/z).

        Returns:
            The distorted normalised coordinates, [...,2].
        """
        if self.fisheye:
            radius = tangents.norm(dim=-1, keepdim=True).clamp(min=1e-12)
            tangents = tangents * (radius.atan() / radius)
        r2 = tangents.square().sum(-1, keepdim=True)

        def polynomial(coefficients: tuple[float, ...]) -> Tensor:
            return sum((k * r2 ** (i + 1) for i, k in enumerate(coefficients)), torch.ones_like(r2))

        p = tangents.new_tensor(self.tangential)
        gain = polynomial(self.radial) / polynomial(self.divisor) + 2 * (tangents * p).sum(-1, keepdim=True)
        return tangents * gain + r2 * p
