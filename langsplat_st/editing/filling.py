"""Fills the floor, wall or table that a removed thing hid, and takes its shadow off it.

Each such plane is drawn from straight above. The picture is mended, and the mended pixels become opaque discs.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import torch
from scipy import ndimage, sparse
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from torch import Tensor

from langsplat_st.editing.backings import Backing, backings
from langsplat_st.editing.inpainting import inpainted, smoothly_filled
from langsplat_st.geometry import Splats
from langsplat_st.geometry.splats import concatenated, sh_from_rgb
from langsplat_st.views.overhead import Overhead

VERSION = 1  # raise it when the same splats would get another fill, since fills are cached
_REACH = 0.8  # in diagonals of a thing: how far around it patches are taken from
_SIDE = 416  # of a plane's picture, in pixels
_OPAQUE = 0.97
_CONTACT = 0.1  # of a thing's diagonal. Behind what is this close, a plane was not seen well.
_SHADOW_REACH, _SHADOW = 0.6, 0.04  # in heights of the thing; and the least difference in colour
_DISC = 0.8  # a disc's standard deviation, in pixels. Then a layer of them lets through under 1%.
_LEAST_PIECE = 0.2  # of the largest stretch of a plane. Smaller ones are strays.
_LEAST_GAUSSIANS = 8


class Fill(NamedTuple):
    splats: Splats
    sources: Tensor  # for each of those, the nearby Gaussian that it stands for
    covered: Tensor  # the nearby Gaussians that they replace


def apart(splats: Splats, things: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Joins the rows of things that are close together, since those leave one hole."""
    things = [rows for rows in things if len(rows) >= _LEAST_GAUSSIANS]
    if not things:
        return []
    low, high = np.stack([_ends(splats.means[rows]).numpy() for rows in things], 1)
    meets = ((low[:, None] <= high) & (high[:, None] >= low)).all(2)
    count, groups = sparse.csgraph.connected_components(meets)
    return [np.concatenate([r for r, g in zip(things, groups, strict=True) if g == n]) for n in range(count)]


def reach_of(points: Tensor) -> Tensor:
    """The corners [2,3] of the box whose Gaussians `fill` needs, for a thing with these centres."""
    corners = _ends(points)
    return corners + _REACH * corners.diff(dim=0).norm() * torch.tensor([[-1], [1]])


def fill(near: Splats, labels: np.ndarray, gone: Splats, taken: Splats) -> Fill:
    """Fills the planes behind a thing that has `gone`. `taken` also has what went with it.

    `near` is what is left around it, and `labels` has its things' ids, and its surfaces' ids negated.
    """
    size = float(_ends(gone.means).diff(dim=0).norm())
    nothing = torch.arange(0)
    fills = [Fill(near.picked(nothing), nothing, nothing)]
    for backing in backings(near, labels, gone, size) if size > 0 else ():
        fills += _filled(backing, near, gone, taken, size)
    splats, sources, covered = zip(*fills, strict=True)
    return Fill(concatenated(splats), torch.cat(sources), torch.cat(covered))


def _discs(plan: Overhead, mask: np.ndarray, colors: np.ndarray, heights: np.ndarray) -> Splats:
    means = plan.points_at(np.argwhere(mask)[:, ::-1]) + torch.from_numpy(heights[mask]) * plan.axes[2]
    turn = torch.from_numpy(Rotation.from_matrix(plan.rotation.T.numpy()).as_quat()).roll(1).float()
    return Splats(
        means=means,
        quats=turn.repeat(len(means), 1),
        scales=plan.pitch * torch.tensor([_DISC, _DISC, 0.1]).repeat(len(means), 1),
        opacities=torch.full((len(means),), 0.99),
        sh=sh_from_rgb(torch.from_numpy(colors[mask]).clamp(0, 1)),
    )


def _filled(backing: Backing, near: Splats, gone: Splats, taken: Splats, size: float) -> Iterator[Fill]:
    places, layer = backing.local(gone.means), near.picked(backing.rows)
    low, high = _ends(places[:, :2])
    height = float(places[:: len(places) // 5000 + 1, 2].quantile(0.9))
    shadow_reach = _SHADOW_REACH * np.clip(height, 0, float((high - low).min()))
    margin = shadow_reach + 0.7 * float((high - low).prod().sqrt()) + 0.05 * size
    plan = Overhead(backing.origin, backing.axes, torch.stack([low - margin, high + margin]), _SIDE)
    alpha = plan.alpha(layer)
    colors = plan.color(layer) / alpha.clip(min=1e-3)[..., None]

    close = taken.picked(backing.local(taken.means)[:, 2] < _CONTACT * size)
    before = concatenated([layer, close])
    touched = plan.blended(
        before, torch.arange(len(before)) >= len(layer)
    )  # how much of each pixel they were
    around = contact = ndimage.binary_fill_holes(touched > 0.4)
    if casts_shadow := height > _CONTACT * size:
        outline = _hull(ndimage.binary_opening(plan.alpha(gone) > 0.5))
        around = _grown(outline, shadow_reach / plan.pitch) | contact
    pieces = ndimage.label(ndimage.binary_closing(plan.blended(layer, backing.is_known) > 0.3, iterations=3))[
        0
    ]
    areas = np.append(0, np.bincount(pieces.ravel())[1:])
    is_real = (areas > _LEAST_PIECE * areas.max())[pieces] & (alpha > 0.3)
    # The plane goes no farther than what is left of it.
    extent = (_rectangle if backing.is_surface else _hull)(ndimage.binary_opening(alpha > 0.5, iterations=2))
    is_known, hole = is_real & ~around, around & extent
    if not hole.any() or is_known.sum() < 0.2 * hole.sum():
        return
    mended, replaced = inpainted(colors, is_known, hole), contact & extent
    if casts_shadow:
        unlike = np.abs(cv2.GaussianBlur((colors - mended) * alpha[..., None], (0, 0), 2)).max(2) > _SHADOW
        replaced = ndimage.binary_propagation(contact | (unlike & outline), mask=contact | (unlike & around))
        replaced = _grown(replaced, 2) & hole
    is_covered = torch.from_numpy(plan.under(replaced, layer.means) & backing.is_own)
    left = plan.alpha(layer.picked(~is_covered))
    is_open = (around & (left < _OPAQUE)) | (left < np.minimum(plan.alpha(before), _OPAQUE) - 0.005)
    trust = alpha.clip(0, 1) ** 2 * (1 - cv2.GaussianBlur(replaced.astype(np.float32), (0, 0), 1.5))
    rises = backing.local(layer.means)[:, 2].clamp(min=-backing.thickness)
    heights = (plan.blended(layer, rises) / alpha.clip(min=1e-3))[..., None]
    heights = cv2.GaussianBlur(smoothly_filled(heights, is_known), (0, 0), 6)[..., None]
    # Outside what is replaced, the discs lie under the real Gaussians, and only show through their gaps.
    heights -= 2 * backing.thickness * cv2.GaussianBlur((~replaced).astype(np.float32), (0, 0), 3)[..., None]
    discs = _discs(
        plan, _grown(is_open | replaced, 3) & extent, mended + trust[..., None] * (colors - mended), heights
    )
    own = backing.rows[torch.from_numpy(backing.is_own)]
    sources = own[KDTree(near.means[own].numpy()).query(discs.means.numpy(), eps=1)[1]]
    yield Fill(replace(discs, antialiased=near.antialiased), sources, backing.rows[is_covered])


def _ends(points: Tensor) -> Tensor:
    return points[:: len(points) // 5000 + 1].quantile(torch.tensor([0.005, 0.995]), dim=0)


def _grown(mask: np.ndarray, pixels: float) -> np.ndarray:
    return cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 5) <= pixels + 0.5


def _hull(mask: np.ndarray) -> np.ndarray:
    return _polygon(mask, cv2.convexHull)


def _rectangle(mask: np.ndarray) -> np.ndarray:
    return _polygon(mask, lambda points: cv2.boxPoints(cv2.minAreaRect(points)))


def _polygon(mask: np.ndarray, corners_of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    filled = np.zeros(mask.shape, np.uint8)
    if mask.any():
        cv2.fillConvexPoly(
            filled, corners_of(cv2.findNonZero(mask.astype(np.uint8))).round().astype(np.int32), 1
        )
    return filled > 0
