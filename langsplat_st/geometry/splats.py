"""A set of 3D Gaussians."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

SH_DC = 0.28209479177387814  # the spherical harmonic of degree 0


def sh_from_rgb(rgb: Tensor) -> Tensor:
    """The degree-0 coefficients [N,1,3] that give the colours `rgb` [N,3] from every direction."""
    return ((rgb - 0.5) / SH_DC)[:, None]


@dataclass(frozen=True, eq=False)
class Splats:
    """N Gaussians, as float32 tensors. Scales and opacities are the actual values, not logarithms or logits.

    Attributes:
        means: [N,3], the centres, in the world frame.
        quats: [N,4], the rotations, as wxyz quaternions.
        scales: [N,3], the standard deviations along each Gaussian's own axes, in world units.
        opacities: [N], in [0, 1].
        sh: [N,K,3], the colours' spherical harmonic coefficients, with K = (degree + 1)^2.
        extras: Any other per-Gaussian properties of the source file, by name, as [N] arrays.
        antialiased: Whether the Gaussians were trained with gsplat's `rasterize_mode="antialiased"`. If so, they should
            be rendered in that mode too.
    """

    means: Tensor
    quats: Tensor
    scales: Tensor
    opacities: Tensor  # [N]
    sh: Tensor
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    antialiased: bool = False

    def __len__(self) -> int:
        return len(self.means)

    @property
    def sh_degree(self) -> int:
        """The highest degree of the spherical harmonics in `sh`."""
        return math.isqrt(self.sh.shape[1]) - 1

    @property
    def rasterize_mode(self) -> str:
        """The `rasterize_mode` to render these Gaussians with: "antialiased" or "classic"."""
        return "antialiased" if self.antialiased else "classic"

    @property
    def geometry(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """`(means, quats, scales, opacities)`: the first four arguments of `rasterization` and `visibility`."""
        return self.means, self.quats, self.scales, self.opacities

    def picked(self, rows: Tensor) -> "Splats":
        """Returns a subset of the Gaussians, with all their attributes.

        Args:
            rows: The indices to keep, or a bool mask [N].
        """
        means, quats, scales, opacities = (tensor[rows] for tensor in self.geometry)
        extras = {name: values[rows.cpu().numpy()] for name, values in self.extras.items()}
        return Splats(means, quats, scales, opacities, self.sh[rows], extras, self.antialiased)

    def to(self, device: torch.device | str) -> "Splats":
        """Returns the Gaussians with their tensors on `device`. `extras` stays in NumPy arrays."""
        means, quats, scales, opacities = (tensor.to(device) for tensor in self.geometry)
        return Splats(means, quats, scales, opacities, self.sh.to(device), self.extras, self.antialiased)
