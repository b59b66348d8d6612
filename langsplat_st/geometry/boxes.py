"""Boxes around things: upright, and turned to fit."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from langsplat_st.geometry.directions import level_frame
from langsplat_st.geometry.splats import Splats
from langsplat_st.support.errors import InputError

_TRIED_TURNS, _SAMPLES = 30, 1000
_OUTLIERS = 0.01  # the fraction of the points that may lie beyond each face


class UprightBox(NamedTuple):
    centre: Tensor  # [3]
    axes: Tensor  # [3,3], as rows: along its length, along its width, and up
    size: Tensor  # [3], along those

    @classmethod
    def around(cls, points: Tensor, up: Tensor) -> "UprightBox":
        """The box with the shortest perimeter, from above, that holds nearly all of the points [P,3]."""
        directions, heights = _heights(points[:: len(points) // _SAMPLES + 1], up)
        low, high = _ends(heights)
        return cls._turned(directions, heights, int((high - low)[:-1].view(2, -1).sum(0).argmin()))

    @classmethod
    def along_walls(cls, points: Tensor, up: Tensor) -> "UprightBox":
        """The box whose sides run the way in which the points line up most, as they do in a building's walls."""
        directions, heights = _heights(points[:: len(points) // (20 * _SAMPLES) + 1], up)
        bins = (heights[:-1] * 200 / torch.sub(*_ends(heights)).abs().max()).nan_to_num().floor()
        peaks = torch.stack([row.unique_consecutive(return_counts=True)[1].square().sum() for row in bins])
        return cls._turned(directions, heights, int(peaks.view(2, -1).sum(0).argmax()))

    @classmethod
    def _turned(cls, directions: Tensor, heights: Tensor, turn: int) -> "UprightBox":
        low, high = _ends(heights)
        rows = [*sorted([turn, turn + _TRIED_TURNS], key=lambda row: float(low[row] - high[row])), -1]
        return cls((low + high)[rows] / 2 @ directions[rows], directions[rows], (high - low)[rows])

    def holds(self, points: Tensor, margin: Tensor | float = 0.0) -> Tensor:
        """Which of the points [...,3] are inside, once each face is moved out by `margin`."""
        return (((points - self.centre) @ self.axes.T).abs() <= self.size / 2 + margin).all(-1)

    def widened_to(self, points: Tensor) -> "UprightBox":
        """The smallest box along the same directions that also holds the points [P,3]."""
        low, high = (torch.cat([self.corners, points]) @ self.axes.T).aminmax(dim=0)
        size, (along, across, up) = high - low, self.axes
        if size[0] < size[1]:  # the longer side comes first
            return UprightBox(
                (low + high) / 2 @ self.axes, torch.stack([across, -along, up]), size[[1, 0, 2]]
            )
        return UprightBox((low + high) / 2 @ self.axes, self.axes, size)

    @property
    def corners(self) -> Tensor:
        """[8,3]."""
        return self.centre + torch.cartesian_prod(*torch.stack([-self.size, self.size], 1) / 2) @ self.axes

    @property
    def diagonal(self) -> float:
        return float(self.size.norm())

    @property
    def bottom(self) -> float:
        return float(self.centre @ self.axes[2] - self.size[2] / 2)

    @property
    def top(self) -> float:
        return self.bottom + float(self.size[2])


def _heights(points: Tensor, up: Tensor) -> tuple[Tensor, Tensor]:
    """Level directions over half a turn, and then up, [D,3]; and the points' sorted coordinates [D,P] along each."""
    frame, turns = level_frame(up), torch.arange(2 * _TRIED_TURNS) * math.pi / 2 / _TRIED_TURNS
    directions = torch.cat([torch.stack([turns.cos(), turns.sin()], 1) @ frame[:2], frame[2:]])
    return directions, torch.from_numpy(np.sort((directions @ points.T).numpy()))


def _ends(heights: Tensor) -> tuple[Tensor, Tensor]:
    beyond = round(_OUTLIERS * (heights.shape[1] - 1))
    return heights[:, beyond], heights[:, -1 - beyond]


def trimmed_corners(splats: Splats, rows: Tensor) -> Tensor:
    """The lowest and highest corner [2,3] of some Gaussians, less floaters, and padded by their median width."""
    some = rows[:: len(rows) // (20 * _SAMPLES) + 1]
    places, order = splats.means[some].T.sort(1)
    shares = splats.opacities[some].clamp(min=1e-6)[order].cumsum(1)
    wanted = shares[:, -1:] * torch.tensor([_OUTLIERS / 2, 1 - _OUTLIERS / 2])
    width = splats.scales[some].median(1).values.nanmedian().nan_to_num(0, 0)
    return places.gather(1, torch.searchsorted(shares, wanted)).T + width * torch.tensor([[-1], [1]])


def within(points: Tensor, corners: Tensor) -> Tensor:
    """Which of the points [P,3] are in the axis-aligned box with these lowest and highest corners [2,3]."""
    return ((points >= corners[0]) & (points <= corners[1])).all(1)


def rows_within(points: Tensor, corners: Tensor) -> Tensor:
    """The indices of those points. It is much quicker than `within` for a small box in a large scene."""
    x, (low, high) = points.numpy()[:, 0], corners[:, 0].numpy()
    rows = torch.from_numpy(np.flatnonzero((x >= low) & (x <= high)))
    return rows[within(points.index_select(0, rows), corners)]


def checked_corners(name: str, box: object, offset: tuple[float, float, float]) -> Tensor:
    """A user's box as its lowest and highest corner [2,3], relative to `offset`. It may be given as text."""
    try:
        numbers = box
        if isinstance(box, str):
            words = box.replace("\N{MINUS SIGN}", "-").translate(str.maketrans("()[],", "     ")).split()
            numbers = list(map(float, words))
        elif isinstance(box, list | tuple):
            numbers = torch.stack([torch.as_tensor(part, dtype=torch.float64) for part in box])
        corners = torch.as_tensor(numbers, dtype=torch.float64).cpu().reshape(2, 3)
    except (TypeError, ValueError, RuntimeError):
        corners = torch.tensor(torch.nan)
    if corners.isnan().any():
        raise InputError(f"`{name}` must be two opposite corners of a box, as x,y,z,x,y,z; not {box!r}.")
    return (corners.sort(0).values - corners.new_tensor(offset)).float()
