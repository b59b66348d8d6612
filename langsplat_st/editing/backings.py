"""Finds the planes that a thing stood on or against: floors, walls, and the top of a table or a shelf."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from langsplat_st.geometry import Splats
from langsplat_st.geometry.boxes import UprightBox
from langsplat_st.geometry.flats import flat_of, weights_of

_LEAST_GAUSSIANS = 30
_BLURRED = 10  # times the usual width of a Gaussian in the layer
_LEVEL = 0.9  # the cosine from which two directions count as one
_NEAR = 0.15  # of a thing's diagonal: a plane that is farther from it is left alone
_IN_FRONT, _BEHIND = 10, 8  # in a plane's thicknesses: the layer that it is drawn from, which takes in a rug


class Backing(NamedTuple):
    origin: Tensor  # [3]
    axes: Tensor  # [3,3], as rows: across and down a picture of it, and its normal, towards the thing
    thickness: float
    rows: Tensor  # the nearby Gaussians that lie in it
    is_own: np.ndarray  # for each of those: False if it is behind it, or in a painting or the like on it
    is_known: Tensor  # likewise: False if it is in nothing or is very wide, as the blur beyond a wall is
    is_surface: bool

    def local(self, points: Tensor) -> Tensor:
        return (points - self.origin) @ self.axes.T


def backings(near: Splats, labels: np.ndarray, gone: Splats, size: float) -> list[Backing]:
    """`labels` has the id of each nearby Gaussian's thing, or of its surface negated. `size` is the thing's."""
    box, found = UprightBox.around(gone.means, up := torch.tensor(near.up)), list[Backing]()
    is_close = box.holds(near.means, 0.4 * size).numpy()
    groups = [
        np.flatnonzero(is_close & (labels == surface))
        for surface in np.unique(labels[is_close & (labels < 0)])
    ]
    groups.sort(key=lambda rows: -weights_of(near, rows).sum())
    for rows in [*groups, under := _under(near, box, size)]:
        flat = flat_of(near, rows) if len(rows) >= _LEAST_GAUSSIANS else None
        if not flat or (rows is under and abs(flat.normal @ up) < _LEVEL):
            continue
        is_in_it = abs(flat.heights(box.centre)) < 2 * flat.thickness and abs(flat.normal @ up) > _LEVEL
        flat = flat.facing(up if is_in_it else box.centre - flat.origin)
        is_known = any(
            abs(flat.normal @ other.axes[2]) > _LEVEL
            and other.local(flat.origin)[2] < _IN_FRONT * other.thickness
            for other in found
        )
        if not is_known and flat.heights(gone.means).min() < _NEAR * size:
            values, places = np.unique(labels[rows], return_inverse=True)
            label, thickness = (
                values[np.bincount(places).argmax()],
                np.clip(flat.thickness, 0.003 * size, 0.01 * size),
            )
            found.append(_backing(near, labels, label, flat.origin, _frame(flat.normal, box), thickness))
    return [backing for backing in found if backing.is_own.any()]


def _under(near: Splats, box: UprightBox, size: float) -> np.ndarray:
    """The Gaussians in the densest level layer around a thing's foot."""
    places = ((near.means - box.centre) @ box.axes.T).numpy()
    rises, half = (places[:, 2] + float(box.size[2]) / 2) / size, box.size.numpy()[:2] / 2
    rows = np.flatnonzero((np.abs(places[:, :2]) < half + 0.3 * size).all(1) & (np.abs(rises) < 2 * _NEAR))
    counts, edges = np.histogram(rises[rows], 30, (-2 * _NEAR, _NEAR), weights=weights_of(near, rows))
    level = edges[np.convolve(counts, [1, 2, 1], "same").argmax()] + (edges[1] - edges[0]) / 2
    return rows[np.abs(rises[rows] - level) < _NEAR / 2]


def _frame(normal: Tensor, box: UprightBox) -> Tensor:
    """Axes in the plane that run along the thing's box, so that the picture of its hole is small."""
    along = box.axes[(box.axes @ normal).abs().argmin()]
    across = torch.nn.functional.normalize(along - (along @ normal) * normal, dim=0)
    return torch.stack([across, torch.linalg.cross(across, normal), normal])


def _backing(
    near: Splats, labels: np.ndarray, label: int, origin: Tensor, axes: Tensor, thickness: float
) -> Backing:
    """The plane with its layer. That leaves out the feet of whatever else stands on it."""
    heights = ((near.means - origin) @ axes[2]).numpy() / thickness
    places = np.unique(labels, return_inverse=True)[1]
    stands_out = np.bincount(places, heights > _IN_FRONT) > 0.3 * np.bincount(places)
    is_layer = ~stands_out[places] | (labels == label) | (labels == 0)
    # A shiny floor keeps its reflections well below itself. What is below a table is no part of it.
    is_behind = (heights < -_BEHIND) & (label < 0) & np.isin(labels, (0, label))
    rows = np.flatnonzero(is_layer & (heights < _IN_FRONT) & ((heights > -_BEHIND) | is_behind))
    is_own = (
        (labels[rows] <= 0) | (labels[rows] == label) | (axes[2] @ torch.tensor(near.up) > _LEVEL).numpy()
    )
    is_own &= ~is_behind[rows]
    widths = near.scales[torch.from_numpy(rows)].abs().median(1).values.numpy()
    is_known = torch.from_numpy(
        ((labels[rows] != 0) | (label == 0)) & (widths < _BLURRED * np.median(widths))
    )
    return Backing(origin, axes, thickness, torch.from_numpy(rows), is_own, is_known, label < 0)
