"""Picks the level and the point that answer a query in one view."""

import numpy as np
from scipy import ndimage
from torch import Tensor

_TIE = 1e-3  # of the range
_WINDOW = 0.03  # of the longer side: LERF's 30 pixels, at the size of its photos


def best_level_and_peak(maps: Tensor) -> tuple[int, tuple[int, int]]:
    """The level (1 to 3) of relevancy maps [3,H,W] with the strongest region, and that region's pixel (x, y)."""
    smooth = _smoothed(maps)
    level = int(smooth.max(axis=(1, 2)).argmax())
    # An evenly lit thing is a plateau, and its peak should be well inside it.
    plateau = np.pad(smooth[level] >= smooth.max() - _TIE * (smooth.max() - smooth.min()), 1)
    y, x = np.unravel_index(ndimage.distance_transform_cdt(plateau).argmax(), plateau.shape)
    return level + 1, (int(x) - 1, int(y) - 1)


def strongest(maps: Tensor) -> float:
    return float(_smoothed(maps).max())


def _smoothed(maps: Tensor) -> np.ndarray:
    """Keeps a stray Gaussian or a noisy sample from winning. Two boxes make a window with no corners."""
    window = round(_WINDOW * max(maps.shape[1:])) | 1
    smooth = (maps - maps.min()).cpu().numpy()
    for _ in range(2):
        smooth = ndimage.uniform_filter(smooth, (1, window, window), mode="constant")
    return smooth + float(maps.min())
