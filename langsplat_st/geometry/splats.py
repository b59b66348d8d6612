"""A set of 3D Gaussians."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from langsplat_st.geometry.offsets import NO_OFFSET, Offset

SH_DC = 0.28209479177387814  # the spherical harmonic of degree 0


def sh_from_rgb(rgb: Tensor) -> Tensor:
    """The degree-0 coefficients [N,1,3] that give the colours `rgb` [N,3] from every direction."""
    return ((rgb - 0.5) / SH_DC)[:, None]


@dataclass(frozen=True, eq=False)
class Splats:
    """N Gaussians, as float32 tensors. Scales and opacities are the actual values, not logarithms or logits.

    Attributes:
        means: [N,3], the centres, relative to `offset`.
        quats: [N,4], the rotations, as wxyz quaternions.
        scales: [N,3], the standard deviations along each Gaussian's own axes, in world units.
        opacities: [N], in [0, 1].
        sh: [N,K,3], the colours' spherical harmonic coefficients, with K = (degree + 1)^2.
        extras: Any other per-Gaussian properties of the source file, by name, as [N] arrays.
        antialiased: Whether the Gaussians were trained with gsplat's `rasterize_mode="antialiased"`. If so, they should
            be rendered in that mode too.
        offset: Add this to `means` to get the file's own coordinates. It is zero unless those are too large for
            float32, as survey coordinates are. A scene's cameras are relative to it too.
        up: The up direction, if the file declares it or a scene has found it. glTF output is rotated to stand
            upright.
        comments: The comment lines of a PLY's header.
        elements: A PLY's elements other than its Gaussians, such as a camera: an array by element and property.
    """

    means: Tensor
    quats: Tensor
    scales: Tensor
    opacities: Tensor  # [N]
    sh: Tensor
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    antialiased: bool = False
    offset: Offset = NO_OFFSET
    up: tuple[float, float, float] | None = None
    comments: tuple[str, ...] = ()
    elements: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)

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
        return replace(
            self,
            means=means,
            quats=quats,
            scales=scales,
            opacities=opacities,
            sh=self.sh[rows],
            extras=extras,
        )

    def to(self, device: torch.device | str) -> "Splats":
        """Returns the Gaussians with their tensors on `device`. `extras` stays in NumPy arrays."""
        means, quats, scales, opacities = (tensor.to(device) for tensor in self.geometry)
        return replace(
            self, means=means, quats=quats, scales=scales, opacities=opacities, sh=self.sh.to(device)
        )

    def in_file_coordinates(self, points: Tensor) -> Tensor:
        """Adds `offset` to points [...,3]. The result is float64, unless the offset is zero."""
        return (
            points if self.offset == NO_OFFSET else points.double() + points.double().new_tensor(self.offset)
        )

    def with_offset(self, offset: Offset) -> "Splats":
        """Returns the same Gaussians, with their means relative to another offset."""
        if offset == self.offset:
            return self
        means = self.in_file_coordinates(self.means).double()
        return replace(self, means=(means - means.new_tensor(offset)).float(), offset=offset)


def concatenated(parts: Sequence[Splats]) -> Splats:
    """All the Gaussians of several sets. Harmonics and extra properties that a set lacks are filled with zeros."""
    if len(parts) == 1:
        return parts[0]
    parts = [part.with_offset(parts[0].offset) for part in parts]
    means, quats, scales, opacities = map(torch.cat, zip(*(part.geometry for part in parts), strict=True))
    sh = torch.zeros(len(means), max(part.sh.shape[1] for part in parts), 3)
    for rows, part in zip(sh.split([len(part) for part in parts]), parts, strict=True):
        rows[:, : part.sh.shape[1]] = part.sh
    names = dict.fromkeys(name for part in parts for name in part.extras)
    extras = {
        n: np.concatenate([p.extras.get(n, np.zeros(len(p), np.float32)) for p in parts]) for n in names
    }
    antialiased = all(part.antialiased for part in parts)
    return Splats(
        means,
        quats,
        scales,
        opacities,
        sh,
        extras,
        antialiased,
        parts[0].offset,
        parts[0].up,
        parts[0].comments,
    )
