"""Which way is up. Files do not say, and the models know things best when they are upright.

Along the vertical, floors, tables and ceilings pile a scene's heights into sharp peaks, and far more stands on
top of those than hangs under them. A scene with no such peak gets the usual convention.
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

CONVENTION = (0.0, -1.0, 0.0)  # COLMAP's, and so that of most files
_DIRECTIONS, _POINTS = 2000, 6000
_COLUMN_CELLS = 3
_BINS = 60  # over the scene's height
_FEWEST_POINTS = 200
# Either makes a vertical believable: a surface against the heights around it, or a direction against the rest.
_LEAST_CONTRAST, _LEAST_PILING = 2.0, 3.0
_IN_A_ROOM = 0.8  # the share of a scene that lies between its outermost surfaces
_HABIT = 0.08  # what the usual conventions count for, in choosing between up and down
_OWN_BINS, _RESTING_BINS = 3, 15  # from a surface: what is part of it, and what stands on it


class Up(NamedTuple):
    direction: Tensor  # [3], of unit length
    reason: str


def parse_up(text: str) -> Up:
    """From "+z", "-y" or "0.1,-1,0"."""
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
    """People tilt a camera freely but hold it level, so up is square to the cameras' x axes."""
    rotations = torch.stack([camera.viewmat[:3, :3] for camera in cameras])
    across, leaning = rotations[:, 0], -rotations[:, 1].mean(0)
    # Cameras that all face one way leave the tilt open, and then their own mean decides.
    up = torch.linalg.solve(across.T @ across / len(across) + 0.01 * torch.eye(3), leaning)
    return normalize(up, dim=0) if up.any() else torch.tensor(CONVENTION)


def find_up(outline: Outline) -> Up:
    points, weights = (outline.points - outline.centre) / outline.cell, outline.counts.sqrt()
    some = slice(None, None, len(points) // _POINTS + 1)
    directions = spread_over_sphere(2 * _DIRECTIONS)[:_DIRECTIONS]
    piling = _piling(points[some], weights[some], directions)
    axis = directions[
        (piling * (1 - 0.3 * directions[:, 0] ** 2)).argmax()
    ]  # hardly any tool has x as its up
    for spread in (0.04, 0.01):
        directions = normalize(axis + spread * spread_over_sphere(100))
        axis = directions[_piling(points[some], weights[some], directions).argmax()]
    nearest = torch.eye(3)[axis.abs().argmax()]
    axis = nearest if (axis @ nearest).abs() > math.cos(math.radians(3)) else axis

    lean, contrast = _resting(points @ level_frame(axis).T, outline.counts)
    if len(points) < _FEWEST_POINTS or (
        contrast < _LEAST_CONTRAST and piling.max() < _LEAST_PILING * piling.median()
    ):
        return Up(torch.tensor(CONVENTION), "assumed, since the scene shows no ground")
    habit = float(
        axis[2] if axis[2].abs() > 0.999 else -axis[1].sign()
    )  # files that were levelled have +z up
    return Up(axis * math.copysign(1, lean + _HABIT * habit), "found from its level surfaces")


def _resting(places: Tensor, counts: Tensor) -> tuple[float, float]:
    """How much more stands on the surfaces across z than hangs under them (-1 to 1), and how sharp they are."""
    weights, (low, high) = counts.sqrt(), places[:, 2].quantile(torch.tensor([0.01, 0.99])).tolist()
    margin = 3 * _OWN_BINS
    bins = ((places[:, 2] - low) / max(high - low, 1) * _BINS).round().clamp(
        -margin, _BINS + margin
    ).long() + margin
    area = bins.bincount(weights / weights.sum(), _BINS + 2 * margin + 1).numpy()
    around = ndimage.median_filter(area, 4 * _OWN_BINS + 1)
    peaks = ndimage.uniform_filter1d(area - around, 3)
    highest = peaks == ndimage.maximum_filter(peaks, 4 * _OWN_BINS + 1)
    contrast = float(peaks.max() / max(around[peaks.argmax()], 1e-3))
    first, last = np.flatnonzero(highest & (peaks >= 0.2 * peaks.max()))[[0, -1]]
    if area[max(0, first - 1) : last + 2].sum() > _IN_A_ROOM and last - first > 4 * _OWN_BINS:
        # A floor and a ceiling. Walls fill both halves of the room alike, and furniture the lower.
        steps = np.round(np.linspace(0.15, 0.35, 9) * (last - first)).astype(int)
        over, under = area[first + steps].sum(), area[last - steps].sum()
        return float((over - under) / max(over + under, 1e-9)), contrast

    columns = cell_keys(places * torch.tensor([1, 1, 0]), _COLUMN_CELLS).unique(return_inverse=True)[1]
    over = under = 0.0
    for surface in np.flatnonzero(highest & (peaks >= 0.4 * peaks.max())):
        offsets = bins - surface
        # A column counts as far as the surface is there, so that a floor is not taken to hang under a table.
        there = columns.bincount(weights * (offsets.abs() <= 1))
        usual = there.topk(1 + int(there.count_nonzero()) // 4).values[-1].clamp(min=1)
        near = counts * (there / usual).clamp(max=1)[columns] * (offsets.abs() <= _RESTING_BINS)
        over += float(near[offsets >= _OWN_BINS].sum())
        under += float(near[offsets <= -_OWN_BINS].sum())
    return (over - under) / max(over + under, 1), contrast


def _piling(points: Tensor, weights: Tensor, directions: Tensor) -> Tensor:
    """For each direction, how unevenly the points' heights are spread. Sharp peaks count extra."""
    heights = directions @ points.T
    bins = (heights - heights.min()).long()
    histograms = torch.zeros(len(directions), int(bins.max()) + 1).scatter_add_(
        1, bins, weights.expand_as(bins)
    )
    sharp = histograms - torch.nn.functional.avg_pool1d(histograms, 9, 1, 4)
    return histograms.square().sum(1) + sharp.square().sum(1)
