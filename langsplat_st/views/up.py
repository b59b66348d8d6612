"""Estimates a scene's up direction.

Few splat files record it, and the vision models recognise objects best when they are upright.

Floors, tables and ceilings make sharp peaks in a histogram of point heights, so the vertical axis is the direction
whose histogram is most peaked. Up is the side of those surfaces that has more Gaussians, because far more objects stand
on a surface than hang under it. A scene with no clear peak gets the usual convention, -y.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import normalize

from langsplat_st.geometry import Camera
from langsplat_st.geometry.directions import level_frame, spread_over_sphere
from langsplat_st.geometry.grids import cell_keys
from langsplat_st.support.errors import InputError
from langsplat_st.views.outline import Outline

CONVENTION = (0.0, -1.0, 0.0)  # COLMAP's up direction, which most splat files inherit
FROM_SURFACES = "found from its level surfaces"
_DIRECTIONS, _POINTS = 2000, 6000
_COLUMN_CELLS = 3
_BINS = 60  # histogram bins over the scene's height
_FEWEST_POINTS = 200
# An axis is accepted if it passes either test: its tallest histogram peak against the neighbouring bins (contrast), or
# its peakedness against the median over all directions.
_LEAST_CONTRAST, _LEAST_PEAKEDNESS = 2.0, 3.0
# A scene is a room if more than this fraction of it lies between its lowest and highest surfaces.
_ROOM_FRACTION = 0.8
_PRIOR_WEIGHT = 0.08  # weight of the prior (up is usually -y or +z) in choosing the sign
# Distances from a surface, in bins. Points nearer than the first belong to the surface itself, and points from there
# out to the second stand on it or hang under it.
_SURFACE_BINS, _OBJECT_BINS = 3, 15
_PANEL_THICKNESS = 5  # in cells of the outline
_LEAST_APART, _MOST_APART = 0.005, 0.3  # the fractions of a panel's Gaussians that make a foot


class Up(NamedTuple):
    direction: Tensor  # [3], of unit length
    reason: str

    @property
    def is_assumed(self) -> bool:
        return self.reason.startswith("assumed")


def parse_up(text: str) -> Up:
    """Parses an up direction given as an axis ("+z", "-y") or a vector ("0.1,-1,0")."""
    word = text.strip().lower().replace("\N{MINUS SIGN}", "-")
    if (axis := word.removeprefix("+").removeprefix("-")) in ("x", "y", "z"):
        return Up(torch.eye(3)["xyz".index(axis)] * (-1 if word[0] == "-" else 1), "as given")
    try:
        numbers = [float(part) for part in word.strip("()[]").replace(",", " ").split()]
    except ValueError:
        numbers = []
    if len(numbers) != 3 or not 0 < math.hypot(*numbers) < math.inf:
        raise InputError(
            f"`up` must be an axis, such as +z or -y, or three numbers, such as 0,-1,0.2; not {text!r}."
        )
    return Up(torch.tensor([n / math.hypot(*numbers) for n in numbers]), "as given")


def describe(direction: Tensor) -> str:
    axis = int(direction.abs().argmax())
    if direction[axis].abs() > math.cos(math.radians(2)):
        return f"{'+' if direction[axis] > 0 else '-'}{'xyz'[axis]}"
    return ",".join(f"{value:.2f}" for value in direction.tolist())


def up_of_cameras(cameras: Iterable[Camera]) -> Tensor:
    """Returns the unit vector [3] most nearly perpendicular to all the cameras' x axes.

    That is the up direction, because people pitch a camera freely but rarely roll it.
    """
    rotations = torch.stack([camera.viewmat[:3, :3] for camera in cameras])
    across, mean_up = rotations[:, 0], -rotations[:, 1].mean(0)
    # If all cameras face one way, their x axes do not determine up. The small ridge term then selects the cameras' mean
    # up vector.
    up = torch.linalg.solve(across.T @ across / len(across) + 0.01 * torch.eye(3), mean_up)
    return normalize(up, dim=0) if up.any() else torch.tensor(CONVENTION)


def find_up(outline: Outline) -> Up:
    """Estimates the up direction from the scene's horizontal surfaces, or falls back to CONVENTION.

    The flat face of a lone object passes for such a surface. `Layout` checks for that.
    """
    points, weights = (outline.points - outline.centre) / outline.cell, outline.counts.sqrt()
    some = slice(None, None, len(points) // _POINTS + 1)
    directions = spread_over_sphere(2 * _DIRECTIONS)[:_DIRECTIONS]
    peakedness = _peakedness(points[some], weights[some], directions)
    # Directions near x are penalised, because hardly any tool uses x as up.
    axis = directions[(peakedness * (1 - 0.3 * directions[:, 0] ** 2)).argmax()]
    for spread in (0.04, 0.01):
        directions = normalize(axis + spread * spread_over_sphere(100))
        axis = directions[_peakedness(points[some], weights[some], directions).argmax()]
    nearest = torch.eye(3)[axis.abs().argmax()]
    axis = nearest if (axis @ nearest).abs() > math.cos(math.radians(3)) else axis

    asymmetry, contrast = _surface_asymmetry(points @ level_frame(axis).T, outline.counts)
    if len(points) < _FEWEST_POINTS or (
        contrast < _LEAST_CONTRAST and peakedness.max() < _LEAST_PEAKEDNESS * peakedness.median()
    ):
        return Up(torch.tensor(CONVENTION), "assumed, since the scene shows no ground")
    if upright := _up_of_a_panel(points, outline.counts, axis, outline.has_background):
        return upright
    # The prior is +z if the axis is z, as in files that a tool has levelled. Otherwise it is the sign nearer to -y.
    prior = float(axis[2] if axis[2].abs() > 0.999 else -axis[1].sign())
    return Up(axis * math.copysign(1, asymmetry + _PRIOR_WEIGHT * prior), FROM_SURFACES)


def _up_of_a_panel(points: Tensor, counts: Tensor, normal: Tensor, has_background: bool) -> Up | None:
    """If the main surface is the face of a flat thing, such as a sign or a television, and not ground: that thing's up.

    Ground has things on it. A panel has at most a foot, which is at its edge and sticks out in front and behind.
    """
    places = points @ level_frame(normal).T
    depths = places[:, 2] - places[:, 2].median()
    offsets = depths.abs()
    on_face, apart = offsets < 1, offsets > _PANEL_THICKNESS
    if has_background or counts[apart].sum() > _MOST_APART * counts.sum() or not on_face.any():
        return None
    if counts[offsets > _PANEL_THICKNESS / 2].sum() < _LEAST_APART * counts.sum():
        return Up(torch.tensor(CONVENTION), "assumed, since the scene is flat")
    inward = places[on_face, :2].mean(0) - places[apart, :2].mean(0)
    along = places[:, :2] @ normalize(inward, dim=0)
    if not apart.any() or along[apart].quantile(0.75) > along[on_face].quantile(0.1):
        return None
    at_edge = depths[along <= along[on_face].quantile(0.1)]
    if min(at_edge.max(), -at_edge.min()) < _PANEL_THICKNESS:
        return None
    up = normalize(inward, dim=0) @ level_frame(normal)[:2]
    nearest = up.sign() * (up.abs() == up.abs().max())
    return Up(
        nearest if up @ nearest > math.cos(math.radians(10)) else up, "found from the foot that it stands on"
    )


def _surface_asymmetry(places: Tensor, counts: Tensor) -> tuple[float, float]:
    """Returns (asymmetry, contrast) for points [P,3] whose z axis is the candidate vertical.

    Asymmetry runs from -1 to 1, and is positive if more lies on the +z side of the horizontal surfaces than on the -z
    side. Contrast is the height of the tallest histogram peak relative to the bins around it.
    """
    weights, (low, high) = counts.sqrt(), places[:, 2].quantile(torch.tensor([0.01, 0.99])).tolist()
    margin = 3 * _SURFACE_BINS
    bins = ((places[:, 2] - low) / max(high - low, 1) * _BINS).round().clamp(
        -margin, _BINS + margin
    ).long() + margin
    area = bins.bincount(weights / weights.sum(), _BINS + 2 * margin + 1).numpy()
    around = ndimage.median_filter(area, 4 * _SURFACE_BINS + 1)
    peaks = ndimage.uniform_filter1d(area - around, 3)
    highest = peaks == ndimage.maximum_filter(peaks, 4 * _SURFACE_BINS + 1)
    contrast = float(peaks.max() / max(around[peaks.argmax()], 1e-3))
    first, last = np.flatnonzero(highest & (peaks >= 0.2 * peaks.max()))[[0, -1]]
    if area[max(0, first - 1) : last + 2].sum() > _ROOM_FRACTION and last - first > 4 * _SURFACE_BINS:
        # The scene has a floor and a ceiling. Walls add equally to both halves of the room, so the fuller half is the
        # one with the furniture, which is the lower half.
        steps = np.round(np.linspace(0.15, 0.35, 9) * (last - first)).astype(int)
        over, under = area[first + steps].sum(), area[last - steps].sum()
        return float((over - under) / max(over + under, 1e-9)), contrast

    columns = cell_keys(places * torch.tensor([1, 1, 0]), _COLUMN_CELLS).unique(return_inverse=True)[1]
    over = under = 0.0
    for surface in np.flatnonzero(highest & (peaks >= 0.4 * peaks.max())):
        offsets = bins - surface
        # Weight each vertical column by how much of the surface it contains. Otherwise the floor around a table would
        # count as hanging under the table.
        surface_weight = columns.bincount(weights * (offsets.abs() <= 1))
        typical_weight = (
            surface_weight.topk(1 + int(surface_weight.count_nonzero()) // 4).values[-1].clamp(min=1)
        )
        near = (
            counts * (surface_weight / typical_weight).clamp(max=1)[columns] * (offsets.abs() <= _OBJECT_BINS)
        )
        over += float(near[offsets >= _SURFACE_BINS].sum())
        under += float(near[offsets <= -_SURFACE_BINS].sum())
    return (over - under) / max(over + under, 1), contrast


def _peakedness(points: Tensor, weights: Tensor, directions: Tensor) -> Tensor:
    """Scores each direction by how concentrated the histogram of point heights along it is.

    The score is the sum of squared bin weights, plus the same sum after high-pass filtering, to favour sharp peaks.
    """
    heights = directions @ points.T
    bins = (heights - heights.min()).long()
    histograms = torch.zeros(len(directions), int(bins.max()) + 1).scatter_add_(
        1, bins, weights.expand_as(bins)
    )
    sharp = histograms - torch.nn.functional.avg_pool1d(histograms, 9, 1, 4)
    return histograms.square().sum(1) + sharp.square().sum(1)
