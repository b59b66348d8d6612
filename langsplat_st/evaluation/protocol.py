"""LangSplat's evaluation protocol, as pure functions of relevancy maps [levels,H,W]."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from langsplat_st.capture.labels import Box, Polygon

WINDOW = 30  # of the mean filter: offsets -15 to +14, whatever the picture's size
THRESHOLD = 0.4  # on the top half of a map's range, stretched to [0, 1]
MAJORITY_REACH = 3


class Localisation(NamedTuple):
    level: int  # from 1
    hit: bool  # any of the tied peaks is in any box, so a flat map always hits
    strict_hit: bool  # `peak` alone is in a box, and the map is not flat
    peak: tuple[int, int]  # (x, y): of the tied peaks, the nearest to their middle
    ties: int


def smoothed(maps: np.ndarray) -> np.ndarray:
    """The mean over the window, with borders mirrored. Sums are exact enough that a plateau stays one."""
    means = [
        cv2.blur(plane.astype(np.float64), (WINDOW, WINDOW), borderType=cv2.BORDER_REFLECT_101)
        for plane in maps
    ]
    return np.stack(means).astype(np.float32)


def localise(smooth: np.ndarray, boxes: Sequence[Box]) -> Localisation:
    level = int(smooth.max(axis=(1, 2)).argmax())
    y, x = np.nonzero(smooth[level] == smooth[level].max())
    inside = np.zeros(len(x), bool)
    for x0, y0, x1, y1 in boxes:
        inside |= (min(x0, x1) <= x) & (x <= max(x0, x1)) & (min(y0, y1) <= y) & (y <= max(y0, y1))
    middle = int(np.hypot(x - x.mean(), y - y.mean()).argmin())
    strict = bool(inside[middle]) and len(x) < smooth[level].size
    return Localisation(level + 1, bool(inside.any()), strict, (int(x[middle]), int(y[middle])), len(x))


def segment(maps: np.ndarray, smooth: np.ndarray) -> tuple[int, np.ndarray]:
    """The level, which can differ from localisation's, and its mask."""
    mixed = (maps + smooth) / 2
    level = int(mixed.max(axis=(1, 2)).argmax())
    plane = mixed[level]
    stretched = (plane - plane.min()) / (plane.max() - plane.min() + 1e-9)
    return level + 1, majority(np.clip(2 * stretched - 1, 0, 1) > THRESHOLD)


def majority(mask: np.ndarray) -> np.ndarray:
    """Whether more than half of each 7x7 window is set. As in LangSplat, the last row and column never vote."""
    voters = np.zeros(mask.shape, np.uint8)
    voters[:-1, :-1] = 1

    def count(values: np.ndarray) -> np.ndarray:
        side = 2 * MAJORITY_REACH + 1
        return cv2.boxFilter(
            values, cv2.CV_32S, (side, side), normalize=False, borderType=cv2.BORDER_CONSTANT
        )

    return 2 * count(voters * mask) > count(voters)


def filled(polygons: Sequence[Polygon], width: int, height: int) -> np.ndarray:
    """Their union. Vertices are truncated, and outlines count, which is OpenCV's rule and not Pillow's."""
    mask = np.zeros((height, width), np.uint8)
    for polygon in polygons:
        cv2.fillPoly(mask, [np.array(polygon).clip(-1e6, 1e6).astype(np.int32)], (1,))
    return mask.astype(bool)


def iou(a: np.ndarray, b: np.ndarray) -> float:
    return float((a & b).sum() / max((a | b).sum(), 1))
