"""Fits a plane to Gaussians, of which many may be strays."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from langsplat_st.geometry.splats import Splats

_SAMPLES, _LEAST, _ROUNDS = 2000, 8, 8
_FLAT = 0.25  # the most thickness of a plane, over its spread in its narrower direction


class Flat(NamedTuple):
    origin: Tensor  # [3]
    normal: Tensor  # [3]
    thickness: float  # about one standard deviation

    def heights(self, points: Tensor) -> Tensor:
        """Of points [...,3] on the CPU. NumPy is many times quicker at this than torch."""
        return torch.as_tensor(points.numpy() @ self.normal.numpy()) - self.origin @ self.normal

    def facing(self, direction: Tensor) -> "Flat":
        """The same plane, with its normal on the side of a direction."""
        return self._replace(normal=self.normal if self.normal @ direction >= 0 else -self.normal)


def weights_of(splats: Splats, rows: Tensor | np.ndarray) -> np.ndarray:
    """How much each of these Gaussians counts for in a surface: its opacity times its width."""
    rows = torch.as_tensor(rows)
    return (splats.opacities[rows] * splats.scales[rows].abs().median(1).values).nan_to_num().numpy() + 1e-30


def flat_of(splats: Splats, rows: Tensor | np.ndarray) -> Flat | None:
    """The plane that most of these Gaussians lie in, or None if they are too few or lie in none."""
    if len(rows := torch.as_tensor(rows[:: len(rows) // _SAMPLES + 1])) < _LEAST:
        return None
    points, weights = splats.means[rows].double().numpy(), weights_of(splats, rows).astype(float)
    trust = weights = np.minimum(weights, np.quantile(weights, 0.9))
    for _ in range(_ROUNDS):
        origin = np.average(points, 0, trust)
        variances, axes = np.linalg.eigh(np.cov(points.T, aweights=trust, ddof=0))
        offsets, spreads = np.abs((points - origin) @ axes[:, 0]), variances.clip(min=1e-60) ** 0.5
        thickness = 1.5 * np.median(offsets) + 1e-6 * spreads[2]
        trust = weights / (1 + (offsets / thickness) ** 4)
    if thickness > _FLAT * spreads[1]:
        return None
    return Flat(torch.from_numpy(origin).float(), torch.from_numpy(axes[:, 0]).float(), float(thickness))
