"""Crops the images that are embedded for a mask. Every result is [1,3,side,side] in [0, 1]."""

from torch import Tensor
from torch.nn.functional import interpolate, pad

from langsplat_st.models.masks import boxes_of


def crop_on_black(pixels: Tensor, mask: Tensor, side: int) -> Tensor:
    """The pixels of a mask [H,W] in a uint8 picture [H,W,3], centred on a black square."""
    x0, y0, x1, y1 = boxes_of(mask[None])[0].tolist()
    return squared((pixels * mask[..., None])[y0 : y1 + 1, x0 : x1 + 1], side)


def squared(pixels: Tensor, side: int) -> Tensor:
    """A whole uint8 picture [H,W,3], centred on a black square."""
    down, across = (max(pixels.shape[:2]) - length for length in pixels.shape[:2])
    return stretched(
        pad(pixels, (0, 0, across // 2, across - across // 2, down // 2, down - down // 2)), side
    )


def stretched(pixels: Tensor, side: int) -> Tensor:
    """A whole uint8 picture [H,W,3], stretched to a square."""
    return interpolate(
        pixels.permute(2, 0, 1)[None] / 255, (side, side), mode="bicubic", antialias=True
    ).clamp(0, 1)


def langsplat_crop(pixels: Tensor, mask: Tensor, side: int) -> Tensor:
    """LangSplat's single crop: the masked pixels on black, padded to a square.

    As in LangSplat, the bounding box loses its last row and column, and is resized in 8 bits with no antialiasing.
    """
    x0, y0, x1, y1 = boxes_of(mask[None])[0].tolist()
    crop = (pixels.permute(2, 0, 1) * mask)[:, y0 : max(y1, y0 + 1), x0 : max(x1, x0 + 1)]
    down, across = (max(crop.shape[1:]) - length for length in crop.shape[1:])
    square = pad(crop, (across // 2, across - across // 2, down // 2, down - down // 2))
    return interpolate(square[None].float(), (side, side), mode="bilinear").round() / 255
