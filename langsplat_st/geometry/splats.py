"""A set of 3D Gaussians."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

SH_DC = 0.28209479177387814  # the spherical harmonic of degree 0


def sh_from_rgb(rgb: Tensor) -> Tensor:
    """The coefficients [N,1,3] of Gaussians that have colours [N,3] from every side."""
    return ((rgb - 0.5) / SH_DC)[:, None]


@dataclass(frozen=True, eq=False)
class Splats:
    """N Gaussians as float32 tensors, activated: scales are lengths and opacities lie in [0, 1]."""

    means: Tensor  # [N,3], world frame
    quats: Tensor  # [N,4], wxyz
    scales: Tensor  # [N,3], standard deviations
    opacities: Tensor  # [N]
    sh: Tensor  # [N,K,3], with K = (degree + 1)^2
    extras: dict[str, np.ndarray] = field(default_factory=dict)  # a file's other properties, [N] each
    antialiased: bool = (
        False  # trained with gsplat's rasterize_mode="antialiased", and so to be drawn with it
    )

    def __len__(self) -> int:
        return len(self.means)

    @property
    def sh_degree(self) -> int:
        return math.isqrt(self.sh.shape[1]) - 1

    @property
    def rasterize_mode(self) -> str:
        return "antialiased" if self.antialiased else "classic"

    @property
    def geometry(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The first four arguments of `rasterization` and `visibility`."""
        return self.means, self.quats, self.scales, self.opacities

    def picked(self, rows: Tensor) -> "Splats":
        """Those of some indices, or of a mask [N], with all their attributes."""
        means, quats, scales, opacities = (tensor[rows] for tensor in self.geometry)
        extras = {name: values[rows.cpu().numpy()] for name, values in self.extras.items()}
        return Splats(means, quats, scales, opacities, self.sh[rows], extras, self.antialiased)

    def to(self, device: torch.device | str) -> "Splats":
        means, quats, scales, opacities = (tensor.to(device) for tensor in self.geometry)
        return Splats(means, quats, scales, opacities, self.sh.to(device), self.extras, self.antialiased)
