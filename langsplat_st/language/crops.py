"""Cuts out the pictures that stand for a mask."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad


def crops_of(pixels: Tensor, mask: Tensor, context: float, side: int) -> Tensor:
    """Two squares [2,3,side,side] in [0, 1]: the mask alone on black, and the mask among its surroundings.

    The first says what exactly is meant, and the second helps to tell what it is.
    """
    rows, columns = mask.any(1).nonzero()[:, 0], mask.any(0).nonzero()[:, 0]
    box = int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1
    planes = pixels.permute(2, 0, 1)
    return torch.cat([_square(planes * mask, box, 1.0, side), _square(planes, box, context, side)])


def _square(planes: Tensor, box: tuple[int, int, int, int], scale: float, side: int) -> Tensor:
    x0, y0, x1, y1 = box
    length = round(scale * max(x1 - x0, y1 - y0))
    left, top = (x0 + x1 - length) // 2, (y0 + y1 - length) // 2
    height, width = planes.shape[1:]
    square = pad(
        planes, (-left, left + length - width, -top, top + length - height)
    )  # negative padding crops
    return interpolate(square[None] / 255, (side, side), mode="bicubic", antialias=True).clamp(0, 1)
