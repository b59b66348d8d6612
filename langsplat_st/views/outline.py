"""A scene as evenly spread points, with its floaters and its far background left out."""

from dataclasses import dataclass

from torch import Tensor

from langsplat_st.geometry import Splats
from langsplat_st.geometry.grids import pooled
from langsplat_st.support.errors import InputError

_MOST_GAUSSIANS = 400_000
_CELLS_IN_RADIUS = 40
_REACH = 2.5  # radii
_BULK = 0.85  # the share of the Gaussians that the radius holds


@dataclass(frozen=True, eq=False)
class Outline:
    centre: Tensor  # [3]
    radius: float
    points: Tensor  # [P,3]: the mean of the Gaussians in each cell of a grid
    counts: Tensor  # [P]: of those Gaussians. Training puts many where there is something to see.
    beyond: float  # the share of the Gaussians that were left out

    @property
    def cell(self) -> float:
        return self.radius / _CELLS_IN_RADIUS

    @classmethod
    def of(cls, splats: Splats, name: str) -> "Outline":
        drawn = (splats.means.isfinite().all(1) & (splats.opacities > 1 / 255)).nonzero()[:, 0]
        if not len(drawn):
            raise InputError(f"{name}: it has no visible Gaussians.")
        solid = drawn[splats.opacities[drawn] >= splats.opacities[drawn].median().clamp(max=0.2)]
        solid = solid[:: len(solid) // _MOST_GAUSSIANS + 1]
        means = splats.means[solid]
        centre = means.median(0).values
        distances = (means - centre).norm(dim=1)
        radius = (
            max(float(distances.quantile(_BULK)), 2 * float(splats.scales[solid].amax(1).nanmedian())) or 1.0
        )
        means = means[distances <= _REACH * radius] - centre
        points, counts, _ = pooled(means, radius / _CELLS_IN_RADIUS)
        return cls(centre, radius, points + centre, counts.float(), 1 - len(means) / len(solid))
