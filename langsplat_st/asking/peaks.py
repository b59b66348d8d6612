"""Picks the level and the point that answer a query in one view."""

import cv2
import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import avg_pool2d

_TIE = 1e-3  # values within this fraction of a map's range from its maximum count as tied
# The smoothing window, as a fraction of the longer side. It equals LERF's 30 pixels at the size of LERF's photos.
_WINDOW = 0.03
# Levels are compared on maps subsampled to about this longer side. The window still holds dozens of samples.
_COARSE_SIDE = 200


def best_level(maps: Tensor) -> int:
    """The level (1 to 3) of relevancy maps [3,H,W] that has the strongest region."""
    return int(_strengths(maps).argmax()) + 1


def best_map(maps: Tensor) -> Tensor:
    """The map [H,W] of `best_level`, selected without a GPU synchronisation."""
    best = _strengths(maps).argmax()
    return maps[int(best)].contiguous() if maps.is_cpu else maps.index_select(0, best[None])[0]


def peak_of(heat: Tensor) -> tuple[int, int]:
    """The pixel (x, y) at the centre of the strongest region of a map [H,W]."""
    smooth = _smoothed(heat.cpu().numpy())
    # An object of uniform relevancy is a plateau, so take the point that is farthest from the plateau's edge.
    plateau = np.pad(smooth >= smooth.max() - _TIE * (smooth.max() - smooth.min()), 1)
    y, x = np.unravel_index(ndimage.distance_transform_cdt(plateau).argmax(), plateau.shape)
    return int(x) - 1, int(y) - 1


def _strengths(maps: Tensor) -> Tensor:
    """[3]: the greatest value of each level, after smoothing."""
    step = max(1, max(maps.shape[1:]) // _COARSE_SIDE)
    coarse = maps[:, ::step, ::step]
    if maps.is_cpu:
        return torch.tensor([_smoothed(plane).max() for plane in coarse.numpy()])
    window, floors = _window(coarse.shape[1:]), coarse.amin((1, 2))
    smooth = coarse - floors[:, None, None]
    for _ in range(2):  # the same filter as `_smoothed`; avg_pool2d is too slow to use on a CPU
        smooth = avg_pool2d(smooth, window, stride=1, padding=window // 2)
    return smooth.amax((1, 2)) + floors


def _window(shape: tuple[int, ...]) -> int:
    return round(_WINDOW * max(shape)) | 1


def _smoothed(plane: np.ndarray) -> np.ndarray:
    """Blurs a map, so that a stray Gaussian or a noisy sample cannot be the peak. Two box blurs make a tent filter."""
    window, floor = _window(plane.shape), plane.min()
    smooth = plane - floor
    for _ in range(2):
        smooth = cv2.blur(smooth, (window, window), borderType=cv2.BORDER_CONSTANT)
    return smooth + floor
