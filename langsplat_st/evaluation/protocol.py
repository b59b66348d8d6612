"""LangSplat's evaluation protocol, as pure functions of relevancy maps [levels,H,W]."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from langsplat_st.capture.labels import Box, Polygon

WINDOW = 30  # the side of the mean filter, in pixels: offsets -15 to +14, whatever the picture's size
THRESHOLD = 0.4  # the mask threshold, applied after the top half of a map's range is stretched to [0, 1]
MAJORITY_REACH = 3  # the radius of the majority filter, in pixels


class Localisation(NamedTuple):
    """The outcome of localising one query in one view.

    Attributes:
        level: The level with the highest smoothed relevancy, counted from 1.
        hit: Whether any pixel tied for the maximum is in any true box. This is LangSplat's rule, by which a flat map
            always hits.
        strict_hit: Whether `peak` itself is in a true box, and the map is not flat.
        peak: The pixel (x, y), of those tied for the maximum, that is nearest to their centroid.
        ties: The number of pixels tied for the maximum.
    """

    level: int
    hit: bool
    strict_hit: bool
    peak: tuple[int, int]
    ties: int


def smoothed(maps: np.ndarray) -> np.ndarray:
    """Applies the protocol's 30x30 mean filter, with mirrored borders.

    Sums are taken in float64, so that rounding does not break the ties in a region of constant value.

    Args:
        maps: Relevancy maps [levels,H,W].

    Returns:
        The smoothed maps [levels,H,W], as float32.
    """
    means = [
        cv2.blur(plane.astype(np.float64), (WINDOW, WINDOW), borderType=cv2.BORDER_REFLECT_101)
        for plane in maps
    ]
    return np.stack(means).astype(np.float32)


def localise(smooth: np.ndarray, boxes: Sequence[Box]) -> Localisation:
    """Finds the maximum over all levels, and tests whether it lies in a true box.

    Args:
        smooth: Maps [levels,H,W] from `smoothed`.
        boxes: The true boxes (x0, y0, x1, y1) in pixels. Edges are inclusive, and corners may be in either order.

    Returns:
        The level, the peak, and whether it is a hit.
    """
    level = int(smooth.max(axis=(1, 2)).argmax())
    y, x = np.nonzero(smooth[level] == smooth[level].max())
    inside = np.zeros(len(x), bool)
    for x0, y0, x1, y1 in boxes:
        inside |= (min(x0, x1) <= x) & (x <= max(x0, x1)) & (min(y0, y1) <= y) & (y <= max(y0, y1))
    middle = int(np.hypot(x - x.mean(), y - y.mean()).argmin())
    strict = bool(inside[middle]) and len(x) < smooth[level].size
    return Localisation(level + 1, bool(inside.any()), strict, (int(x[middle]), int(y[middle])), len(x))


def segment(maps: np.ndarray, smooth: np.ndarray) -> tuple[int, np.ndarray]:
    """Predicts a query's mask.

    The raw and smoothed maps are averaged, and the level with the highest maximum is chosen. The top half of that map's
    range is stretched to [0, 1], cut at `THRESHOLD`, and passed through `majority`.

    Args:
        maps: Relevancy maps [levels,H,W].
        smooth: The same maps from `smoothed`.

    Returns:
        The level, counted from 1, and its boolean mask [H,W]. The level can differ from the one `localise` picks.
    """
    mixed = (maps + smooth) / 2
    level = int(mixed.max(axis=(1, 2)).argmax())
    plane = mixed[level]
    stretched = (plane - plane.min()) / (plane.max() - plane.min() + 1e-9)
    return level + 1, majority(np.clip(2 * stretched - 1, 0, 1) > THRESHOLD)


def majority(mask: np.ndarray) -> np.ndarray:
    """Applies a 7x7 majority filter. As in LangSplat, the mask's last row and column are left out of every window.

    Args:
        mask: A boolean mask [H,W].

    Returns:
        A boolean mask [H,W], set where more than half of the window is set.
    """
    voters = np.zeros(mask.shape, np.uint8)
    voters[:-1, :-1] = 1

    def count(values: np.ndarray) -> np.ndarray:
        side = 2 * MAJORITY_REACH + 1
        return cv2.boxFilter(
            values, cv2.CV_32S, (side, side), normalize=False, borderType=cv2.BORDER_CONSTANT
        )

    return 2 * count(voters * mask) > count(voters)


def filled(polygons: Sequence[Polygon], width: int, height: int) -> np.ndarray:
    """Rasterizes polygons into one mask.

    Vertices are truncated to integers and outline pixels are included. This is OpenCV's rule, not Pillow's.

    Args:
        polygons: Each polygon's vertices (x, y), in pixels.
        width: The mask's width.
        height: The mask's height.

    Returns:
        The union of the polygons, as a boolean mask [height,width].
    """
    mask = np.zeros((height, width), np.uint8)
    for polygon in polygons:
        cv2.fillPoly(mask, [np.array(polygon).clip(-1e6, 1e6).astype(np.int32)], (1,))
    return mask.astype(bool)


def iou(a: np.ndarray, b: np.ndarray) -> float:
    """Computes the intersection over union of two masks.

    Args:
        a: A boolean mask.
        b: A boolean mask of the same shape.

    Returns:
        The IoU, from 0 to 1. It is 0 if both masks are empty.
    """
    return float((a & b).sum() / max((a | b).sum(), 1))
