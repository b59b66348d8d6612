"""Fills a hole in a picture of a flat surface, with patches copied from the rest of it."""

import cv2
import numpy as np
from scipy import fft

_PATCHES_ACROSS, _LEAST_PATCH = 5, 6  # of a hole's width; and in pixels
_BLENDED = 4  # the best matches that are averaged. One alone would bring its own stains along.
_DISTANCE_COST = (
    0.5  # a match a whole picture away counts as this much worse, since light changes across a floor
)


def smoothly_filled(values: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """Extends the known pixels of a picture [H,W,C] over the rest as a membrane would, from coarse to fine."""
    height, width = is_known.shape
    if is_known.all() or not is_known.any():
        return values * is_known[..., None]
    half = (width + 1) // 2, (height + 1) // 2
    weights = cv2.resize(is_known.astype(np.float32), half, interpolation=cv2.INTER_AREA)
    sums = np.atleast_3d(cv2.resize(values * is_known[..., None], half, interpolation=cv2.INTER_AREA))
    coarse = smoothly_filled(sums / weights.clip(min=1e-9)[..., None], weights > 0)
    filled = np.atleast_3d(cv2.resize(coarse, (width, height)))
    for _ in range(12):
        np.copyto(filled, values, where=is_known[..., None])
        filled = np.atleast_3d(cv2.blur(filled, (3, 3)))
    return np.where(is_known[..., None], values, filled)


def inpainted(colors: np.ndarray, is_known: np.ndarray, hole: np.ndarray) -> np.ndarray:
    """The picture [H,W,3] with the pixels of `hole` made up from those that are known. The rest are not used.

    Patches are laid from the rim inwards, first where an edge such as a rug's runs into the hole.
    """
    smooth = smoothly_filled(colors, is_known)
    depth = cv2.distanceTransform(hole.astype(np.uint8), cv2.DIST_L2, 3).max()
    step = max(_LEAST_PATCH, round(2 * min(depth, min(hole.shape) / 2) / _PATCHES_ACROSS))
    while (is_source := _whole_patches(is_known, 2 * step)).sum() < 16 * step**2:
        if (step := step * 2 // 3) < 3:
            return smooth
    side, picture, is_done = 2 * step, smooth.copy(), is_known.copy()
    ramp = np.sin(np.linspace(0, np.pi, side + 2, dtype=np.float32)[1:-1]) ** 2
    window, sums, totals = (
        np.outer(ramp, ramp)[..., None],
        np.zeros_like(colors),
        np.zeros_like(colors[..., :1]),
    )
    height, width = is_source.shape
    rows, columns = (sorted({*range(0, length, step), length - 1}) for length in (height, width))
    waiting = [(y, x) for y in rows for x in columns if hole[y : y + side, x : x + side].any()]
    matcher, (down, across) = _Matcher(smooth), np.ogrid[:height, :width]

    def urgency(corner: tuple[int, int]) -> float:
        place = np.s_[corner[0] : corner[0] + side, corner[1] : corner[1] + side]
        done = picture[place][is_done[place]]
        return len(done) ** 2 * (0.02 + float(done.std(0).mean())) if len(done) else 0.0

    urgencies = {corner: urgency(corner) for corner in waiting}
    while urgencies:
        y, x = corner = max(urgencies, key=urgencies.__getitem__)
        place = np.s_[y : y + side, x : x + side]
        del urgencies[corner]
        errors = matcher.errors(picture[place], np.where(is_done[place], 1, 0.02))[:height, :width]
        errors *= 1 + _DISTANCE_COST * np.hypot(down - y, across - x) / max(height, width)
        errors[~is_source], patch = np.inf, np.zeros_like(picture[place])
        for _ in range(_BLENDED):
            top, left = np.unravel_index(errors.argmin(), errors.shape)
            patch += colors[top : top + side, left : left + side] / _BLENDED
            errors[max(top - 2, 0) : top + 3, max(left - 2, 0) : left + 3] = np.inf
        sums[place] += window * patch
        totals[place] += window
        np.copyto(picture[place], sums[place] / totals[place], where=hole[place][..., None])
        is_done[place] |= hole[place]
        for other in urgencies:
            if abs(other[0] - y) < side and abs(other[1] - x) < side:
                urgencies[other] = urgency(other)
    # Where the patches overlap real pixels, they show by how much they are too light or too dark.
    copied = sums / totals.clip(min=1e-9)
    return np.where(
        hole[..., None], copied + smoothly_filled(colors - copied, is_known & (totals[..., 0] > 0)), smooth
    )


def _whole_patches(is_known: np.ndarray, side: int) -> np.ndarray:
    """For each top left corner of a patch that fits in the picture: whether all of the patch is known."""
    sums = cv2.integral(is_known.astype(np.uint8))
    return sums[side:, side:] - sums[:-side, side:] - sums[side:, :-side] + sums[:-side, :-side] == side**2


class _Matcher:
    """Compares a patch with every place in a picture at once, through the Fourier transform."""

    def __init__(self, picture: np.ndarray) -> None:
        self._shape = [fft.next_fast_len(length, real=True) for length in picture.shape[:2]]
        self._mean = picture.mean((0, 1))
        planes = (picture - self._mean).transpose(2, 0, 1)
        self._spectra = fft.rfft2(
            np.concatenate([planes, np.square(planes).sum(0, keepdims=True)]), self._shape
        )

    def errors(self, patch: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weighted sum of squared differences, for each top left corner."""
        planes = (patch - self._mean).transpose(2, 0, 1)
        kernels = np.concatenate([-2 * planes * weights, weights[None]], dtype=np.float32)
        products = (self._spectra * fft.rfft2(kernels, self._shape).conj()).sum(0)
        return (fft.irfft2(products, self._shape) + float((weights * np.square(planes)).sum())).clip(
            min=0
        ) + 1e-6
