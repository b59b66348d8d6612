"""Summarises a scene as a voxel-downsampled point cloud, without floaters or distant background."""

from dataclasses import dataclass

from torch import Tensor

from langsplat_st.geometry import Splats
from langsplat_st.geometry.grids import pooled
from langsplat_st.support.errors import InputError

_MOST_GAUSSIANS = 400_000
_CELLS_IN_RADIUS = 40
_MAX_RADII = 2.5  # Gaussians more than this many radii from the centre are dropped
_MIN_BACKGROUND = 0.015  # with a smaller fraction of its Gaussians far away, a scene may be a lone object
_MAX_WIDTHS = 50  # a Gaussian this many times as wide as the finest quarter is sky or other far background
_RADIUS_QUANTILE = 0.85  # the fraction of the Gaussians that lie within the radius


@dataclass(frozen=True, eq=False)
class Outline:
    centre: Tensor  # [3]
    radius: float
    points: Tensor  # [P,3]: the mean of the Gaussians in each cell of a grid
    # [P]: Gaussians per cell. This measures detail, since training densifies where there is detail.
    counts: Tensor
    beyond: float  # the fraction of the Gaussians that were dropped as background
    means: Tensor  # [G,3]: an even sample of the solid Gaussians that were kept
    widths: Tensor  # [G]: their middle standard deviations

    @property
    def has_background(self) -> bool:
        return self.beyond >= _MIN_BACKGROUND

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
        widths = splats.scales[solid].median(1).values.nan_to_num()
        is_near = widths <= _MAX_WIDTHS * widths.quantile(0.25).clamp(min=0.1 * float(widths.median()))
        means, widths = splats.means[solid[is_near]], widths[is_near]
        centre = means.median(0).values
        distances = (means - centre).norm(dim=1)
        radius = (
            max(
                float(distances.quantile(_RADIUS_QUANTILE)),
                2 * float(splats.scales[solid[is_near]].amax(1).nanmedian()),
            )
            or 1.0
        )
        means, widths = (values[distances <= _MAX_RADII * radius] for values in (means, widths))
        points, counts, _ = pooled(means - centre, radius / _CELLS_IN_RADIUS)
        return cls(
            centre, radius, points + centre, counts.float(), 1 - len(means) / len(solid), means, widths
        )
