"""Summarises a scene as a voxel-downsampled point cloud, without floaters or distant background."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from torch import Tensor

from langsplat_st.geometry import Splats
from langsplat_st.geometry.grids import pooled
from langsplat_st.support.errors import InputError
from langsplat_st.views.sky import find_sky

FINE_WIDTHS = 3  # a Gaussian is fine detail if it is at most this many times as wide as the typical one
_MOST_GAUSSIANS = 400_000
_CELLS_IN_RADIUS = 40
_MAX_RADII = 2.5  # Gaussians more than this many radii from the centre are dropped
_MIN_BACKGROUND = 0.015  # with a smaller fraction of its Gaussians far away, a scene may be a lone object
_MIN_FILLED = (
    0.1  # and so it may if those fill less of the view from its centre, since they are only floaters
)
_MAX_WIDTHS = 50  # a Gaussian this many times as wide as the finest quarter is sky or other far background
_RADIUS_QUANTILE = 0.85  # the fraction of the Gaussians that lie within the radius
# Gaussians are in one piece if they are about this near, in cells or in typical widths, whichever is more.
_JOINED_CELLS, _JOINED_WIDTHS = 3, 4
_LEAST_PIECE = 0.01  # a piece with less than this fraction of the largest one's Gaussians is a floater


@dataclass(frozen=True, eq=False)
class Outline:
    centre: Tensor  # [3]
    radius: float
    points: Tensor  # [P,3]: the mean of the Gaussians in each cell of a grid
    # [P]: Gaussians per cell. This measures detail, since training densifies where there is detail.
    counts: Tensor
    has_background: bool  # whether the scene goes on beyond the outline. A sky and floaters do not count.
    sky_distance: float  # from the centre to the nearest part of the sky; infinite if there is none
    means: Tensor  # [G,3]: an even sample of the solid Gaussians that were kept
    widths: Tensor  # [G]: their middle standard deviations
    outlying: Tensor  # [F,3]: the means of the fine ones that were dropped, if there is no background

    @property
    def cell(self) -> float:
        return self.radius / _CELLS_IN_RADIUS

    @cached_property
    def body(self) -> Tensor:
        """[B,3]: `means` less the floaters, and with any thin part that reaches beyond them, such as a long handle."""
        means = torch.cat([self.means, self.outlying])
        size = max(_JOINED_CELLS * self.cell, _JOINED_WIDTHS * float(self.widths.median()))
        points, _, cells = pooled(means - self.centre, size)
        pairs = KDTree(points.numpy()).query_pairs(1.5 * size, output_type="ndarray")
        links = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(points),) * 2)
        pieces = torch.from_numpy(connected_components(links, directed=False)[1])[cells].long()
        counts = pieces[: len(self.means)].bincount(minlength=len(points))
        return means[counts[pieces] >= _LEAST_PIECE * counts.max()]

    @property
    def points_of_body(self) -> Tensor:
        """As `points`, for `body`."""
        return pooled(self.body - self.centre, self.cell)[0] + self.centre

    @classmethod
    def of(cls, splats: Splats, name: str) -> "Outline":
        drawn = (splats.means.isfinite().all(1) & (splats.opacities > 1 / 255)).nonzero()[:, 0]
        if not len(drawn):
            raise InputError(f"{name}: it has no visible Gaussians.")
        solid = drawn[splats.opacities[drawn] >= splats.opacities[drawn].median().clamp(max=0.2)]
        solid = solid[:: len(solid) // _MOST_GAUSSIANS + 1]
        is_sky = find_sky(splats.means[solid])
        sky, solid = splats.means[solid[is_sky]], solid[~is_sky]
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
        far = solid[is_near][distances > _MAX_RADII * radius]
        beyond = torch.cat([solid[~is_near], far])
        is_slight = _filled(splats, beyond, centre) < _MIN_FILLED
        is_fine = splats.scales[far].median(1).values <= FINE_WIDTHS * widths.median()
        return cls(
            centre,
            radius,
            points + centre,
            counts.float(),
            has_background=len(beyond) >= _MIN_BACKGROUND * len(solid) and not is_slight,
            sky_distance=float((sky - centre).norm(dim=1).quantile(0.05)) if len(sky) else math.inf,
            means=means,
            widths=widths,
            outlying=splats.means[far[is_fine & is_slight]],
        )


def _filled(splats: Splats, rows: Tensor, eye: Tensor) -> float:
    """About what fraction of the view in all directions some Gaussians fill. Overlaps count twice."""
    areas = 2 * math.pi * splats.opacities[rows] * splats.scales[rows].topk(2).values.prod(1)
    spheres = 4 * math.pi * (splats.means[rows] - eye).square().sum(1)
    return float((areas / spheres).nan_to_num().clamp(max=1).sum())
