"""Picks the level and the point that answer a query in one view."""

import numpy as np
from scipy import ndimage
from torch import Tensor

_WINDOW = 0.03  # of the longer side: LERF's 30 pixels, at the size of its photos


def best_level_and_peak(maps: Tensor) -> tuple[int, tuple[int, int]]:
    """The level (1 to 3) of relevancy maps [3,H,W] with the strongest region, and that region's pixel (x, y).

    Smoothing keeps a stray Gaussian or a noisy sample from winning. Doing it twice rounds off the plateau
    of an evenly lit object, so that its peak lies well inside.
    """
    window = round(_WINDOW * max(maps.shape[1:])) | 1
    smooth = maps.cpu().numpy()
    for _ in range(2):
        smooth = ndimage.uniform_filter(smooth, (1, window, window), mode="constant")
    level, y, x = map(int, np.unravel_index(smooth.argmax(), smooth.shape))
    return level + 1, (x, y)
