"""Reads the example picture of a query. Files, PIL images, arrays and the app's pictures all take this one way."""

from os import PathLike
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from langsplat_st.capture.image_files import opened_image, orientation_of
from langsplat_st.capture.photos import rgba_of
from langsplat_st.support.errors import InputError

Example = str | PathLike[str] | Image.Image | np.ndarray | Tensor

_SIDE = 768  # larger pictures are reduced to this; the models take far less
_DARK = 0.25  # a thing whose median colour is darker than this would be lost on black


def example_pixels(example: Example) -> Tensor:
    """uint8 [H,W,3], upright. Transparent pixels become black, as in renders, or white around a dark thing."""
    if isinstance(example, str | PathLike):
        with opened_image(Path(example)) as image:
            image.draft(None, (_SIDE, _SIDE))  # JPEG can skip most of the work of a large reduction
            rgba = _upright(image)
    else:
        image = example if isinstance(example, Image.Image) else _image_of(example)
        try:
            rgba = _upright(image)
        except (OSError, ValueError) as error:  # PIL reads an image's file only when its pixels are needed
            raise InputError(f"`image` cannot be read ({error}).") from error
    color, alpha = (rgba / 255).split([3, 1], dim=2)
    if not alpha.any():
        name = example if isinstance(example, str | PathLike) else "The picture"
        raise InputError(f"{name} is wholly transparent, so it shows nothing to look for.")
    backdrop = float(color[alpha[..., 0] > alpha.max() / 2].amax(1).median() < _DARK)
    return (255 * (color * alpha + backdrop * (1 - alpha))).round().to(torch.uint8)


def _upright(image: Image.Image) -> Tensor:
    image.load()  # this turns a TIFF upright, and removes its tag
    if not image.width * image.height:
        raise ValueError("it has no pixels")
    scale = min(1, _SIDE / max(image.size))
    width, height = (max(1, round(scale * side)) for side in image.size)
    return orientation_of(image).shown(rgba_of(image, (width, height)))


def _image_of(array: np.ndarray | Tensor) -> Image.Image:
    if isinstance(array, Tensor):
        array = (array.float() if array.is_floating_point() else array).numpy(force=True)
    values = np.asarray(array)
    if not values.size or not (values.ndim == 2 or (values.ndim == 3 and values.shape[2] <= 4)):
        raise InputError(
            f"`image` must have the shape [H,W], or [H,W,C] with 1 to 4 channels, not {list(values.shape)}."
        )
    kind = values.dtype.kind
    white = 1 if kind in "bf" else 65535 if (kind, values.itemsize) == ("u", 2) else 255
    shares = np.nan_to_num(values.astype(np.float32)) / white if kind in "bfiu" else None
    if shares is None or shares.min() < 0 or shares.max() > 1.001:
        raise InputError("`image` must hold bytes, uint16, or floats from 0 to 1.")
    pixels = (255 * np.atleast_3d(shares)).round().astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
