"""Chooses SAM's prompt points: a coarse grid for large objects, then high-contrast blobs that have no mask yet.

A grid fine enough to hit every small object would spend most of its points on floors and walls.
"""

import numpy as np
import torch
from scipy import ndimage
from skimage.color import rgb2lab
from torch import Tensor

_SIGMAS = (3.0, 5.0, 8.0, 13.0)  # the Gaussian scales at which blobs are detected, in pixels of SAM's input
_LEAST_CONTRAST = 0.7  # a disc that differs from its surroundings by 1 in CIELAB has about 0.37
# A blob counts as segmented once it lies in a mask of at most this area, in units of sigma^2. A larger mask belongs to
# something that merely contains the blob.
_OWN_MASK_AREAS = 60
_UNCOVERED_BONUS = 2.0  # multiplies the priority of a blob that lies in no mask at all


def grid(count: int, height: int, width: int) -> Tensor:
    """About `count` evenly spaced points (x, y)."""
    spacing = (height * width / count) ** 0.5
    steps = [(max(1, round(side / spacing)), side) for side in (width, height)]
    return torch.cartesian_prod(*((torch.arange(n) + 0.5) * length / n - 0.5 for n, length in steps))


class Spots:
    """Colour blobs, detected as local maxima of the determinant of the Hessian, which does not respond to edges."""

    def __init__(self, pixels: Tensor) -> None:
        """`pixels` is [H,W,3] in [0, 1], at the size that SAM sees."""
        lab = rgb2lab(pixels.numpy())
        self._size = pixels.shape[:2]
        contrast = np.stack([_contrast(lab, sigma) for sigma in _SIGMAS])
        peaks = (contrast == ndimage.maximum_filter(contrast, (3, 7, 7))) & (contrast > _LEAST_CONTRAST)
        scale, y, x = np.nonzero(peaks)
        self._points = torch.from_numpy(np.stack([x, y], axis=1)).float()
        self._sigmas = torch.tensor(_SIGMAS)[scale]
        self._contrast = torch.from_numpy(contrast[peaks]).float()

    def take(self, count: int, masks: Tensor) -> Tensor:
        """Up to `count` blob centres (x, y) that have no mask of their own among `masks` [M,h,w].

        No blob is returned twice, even across calls.
        """
        stride = self._size[0] // masks.shape[1]
        x, y = (self._points / stride).long().T
        areas = masks.sum((1, 2))[:, None] * float(stride**2)
        holding = torch.where(masks[:, y, x], areas, torch.inf)
        smallest = torch.cat([holding, torch.full((1, len(x)), torch.inf)]).amin(0)
        self._contrast[smallest <= _OWN_MASK_AREAS * self._sigmas**2] = 0
        # Larger spots come first at equal contrast, since they are likelier to be things than texture.
        priority = self._contrast * self._sigmas.sqrt() * torch.where(smallest.isinf(), _UNCOVERED_BONUS, 1.0)
        taken: list[int] = []
        while len(taken) < count and priority.any():
            taken.append(int(priority.argmax()))
            near = (self._points - self._points[taken[-1]]).norm(dim=1) <= 2 * self._sigmas.clamp(
                max=self._sigmas[taken[-1]]
            )
            priority[near] = self._contrast[near] = 0
        return self._points[taken]


def _contrast(lab: np.ndarray, sigma: float) -> np.ndarray:
    smooth = ndimage.gaussian_filter(lab, (sigma, sigma, 0))
    down, across = np.gradient(smooth, axis=(0, 1))
    (yy, xy), xx = np.gradient(down, axis=(0, 1)), np.gradient(across, axis=1)
    return sigma**2 * np.sqrt((xx * yy - xy * xy).sum(-1).clip(min=0))
