"""Picks the level and the point that answer a query in one view."""

import cv2
import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import avg_pool2d

_TIE = 1e-3  # of the range
_WINDOW = 0.03  # of the longer side: LERF's 30 pixels, at the size of its photos
_COARSE_SIDE = 200  # of the maps on which levels are compared; the window then still holds dozens of samples


def best_level(maps: Tensor) -> int:
    """The level (1 to 3) of relevancy maps [3,H,W] that has the strongest region."""
    return int(_strengths(maps).argmax()) + 1


def best_map(maps: Tensor) -> Tensor:
    """[H,W]: the map of `best_level`, picked without waiting for a GPU."""
    best = _strengths(maps).argmax()
    return maps[int(best)].contiguous() if maps.is_cpu else maps.index_select(0, best[None])[0]


def peak_of(heat: Tensor) -> tuple[int, int]:
    """The pixel (x, y) at the heart of the strongest region of a map [H,W]."""
    smooth = _smoothed(heat.cpu().numpy())
    # An evenly lit thing is a plateau, and its peak should be well inside it.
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
    for _ in range(2):  # the filter of `_smoothed`, which is too slow on a CPU in this form
        smooth = avg_pool2d(smooth, window, stride=1, padding=window // 2)
    return smooth.amax((1, 2)) + floors


def _window(shape: tuple[int, ...]) -> int:
    return round(_WINDOW * max(shape)) | 1


def _smoothed(plane: np.ndarray) -> np.ndarray:
    """Keeps a stray Gaussian or a noisy sample from winning. Two boxes make a window with no corners."""
    window, floor = _window(plane.shape), plane.min()
    smooth = plane - floor
    for _ in range(2):
        smooth = cv2.blur(smooth, (window, window), borderType=cv2.BORDER_CONSTANT)
    return smooth + floor
