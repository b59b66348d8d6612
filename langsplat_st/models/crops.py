"""Crops the images that are embedded for a mask. Every result is [crops,3,side,side] in [0, 1]."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad

from langsplat_st.models.masks import boxes_of


def crops_of(pixels: Tensor, mask: Tensor, context: float, side: int) -> Tensor:
    """Two square crops of a mask [H,W] from a uint8 picture [H,W,3].

    The first has the background blacked out, which shows exactly what the mask covers. The second keeps the
    surroundings, which helps the model to recognise the object, and is `context` times as wide.
    """
    x0, y0, x1, y1 = boxes_of(mask[None])[0].tolist()
    box, planes = (x0, y0, x1 + 1, y1 + 1), pixels.permute(2, 0, 1)
    return torch.cat([_square(planes * mask, box, 1.0, side), _square(planes, box, context, side)])


def langsplat_crop(pixels: Tensor, mask: Tensor, side: int) -> Tensor:
    """LangSplat's single crop: the masked pixels on black, padded to a square.

    As in LangSplat, the bounding box loses its last row and column, and is resized in 8 bits with no antialiasing.
    """
    x0, y0, x1, y1 = boxes_of(mask[None])[0].tolist()
    crop = (pixels.permute(2, 0, 1) * mask)[:, y0 : max(y1, y0 + 1), x0 : max(x1, x0 + 1)]
    down, across = (max(crop.shape[1:]) - length for length in crop.shape[1:])
    square = pad(crop, (across // 2, across - across // 2, down // 2, down - down // 2))
    return interpolate(square[None].float(), (side, side), mode="bilinear").round() / 255


def _square(planes: Tensor, box: tuple[int, int, int, int], scale: float, side: int) -> Tensor:
    x0, y0, x1, y1 = box
    length = round(scale * max(x1 - x0, y1 - y0))
    left, top = (x0 + x1 - length) // 2, (y0 + y1 - length) // 2
    height, width = planes.shape[1:]
    square = pad(
        planes, (-left, left + length - width, -top, top + length - height)
    )  # negative padding crops
    return interpolate(square[None] / 255, (side, side), mode="bicubic", antialias=True).clamp(0, 1)
