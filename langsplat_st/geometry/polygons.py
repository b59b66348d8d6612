"""Outlines of regions of a grid, as a person would draw them."""

import cv2
import numpy as np

_MOST_RECTANGLES, _LEAST_GAIN = 6, 0.03  # the latter of the region's area, for each rectangle
_SQUARE_IOU = 0.82  # a region that rectangles fit worse than this keeps its slanted sides
_TOLERANCE = 2.5  # in cells


def outline_of(mask: np.ndarray) -> np.ndarray:
    """The corners [P,2] of a region [H,W], as (x, y). It is made of a few upright rectangles, if those fit it."""
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    own = mask[top : top + height, left : left + width]
    gains, drawn = np.where(own, 1.0, -2.0), np.zeros_like(own)
    for _ in range(_MOST_RECTANGLES):
        gain, place = _best_rectangle(gains)
        if gain < _LEAST_GAIN * own.sum():
            break
        drawn[place], gains[place] = True, 1e-3  # a little, so that the next one reaches this one
    drawn = drawn if (drawn & own).sum() > _SQUARE_IOU * (drawn | own).sum() else own
    contours = cv2.findContours(drawn.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    tolerance = _TOLERANCE if drawn is own else 1
    return cv2.approxPolyDP(max(contours, key=cv2.contourArea), tolerance, closed=True)[:, 0] + np.array(
        [left, top]
    )


def _best_rectangle(gains: np.ndarray) -> tuple[float, tuple[slice, slice]]:
    """The rectangle with the largest sum, by Kadane's algorithm for every pair of rows."""
    sums, best = cv2.integral(gains), (-np.inf, (slice(0), slice(0)))
    for top in range(len(gains)):
        strips = sums[top + 1 :] - sums[top]
        totals = strips - np.minimum.accumulate(strips, axis=1)
        row, right = np.unravel_index(totals.argmax(), totals.shape)
        if totals[row, right] > best[0]:
            best = (
                totals[row, right],
                (slice(top, top + 1 + row), slice(strips[row, : right + 1].argmin(), right)),
            )
    return best
