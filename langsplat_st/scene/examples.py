"""Reads the example picture of a query."""

from os import PathLike
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from langsplat_st.capture.image_files import read_header
from langsplat_st.capture.photos import read_rgba
from langsplat_st.support.errors import InputError

Example = str | PathLike[str] | Image.Image | np.ndarray | Tensor

_SIDE = 768  # larger files are reduced to this as they are read; the models take far less


def example_pixels(example: Example) -> Tensor:
    """uint8 [H,W,3], upright. Transparent pixels become black."""
    if isinstance(example, str | PathLike):
        width, height, orientation, _ = read_header(Path(example))
        scale = min(1, _SIDE / max(width, height))
        width, height = (max(1, round(scale * side)) for side in orientation.size(width, height))
        pixels = read_rgba(Path(example), width, height, orientation)
    elif isinstance(example, Image.Image):
        pixels = torch.from_numpy(np.array(example.convert("RGBA")))
    else:
        pixels = (
            example.detach().cpu() if isinstance(example, Tensor) else torch.from_numpy(np.array(example))
        )
    if pixels.ndim != 3 or pixels.shape[2] not in (3, 4) or not pixels.numel():
        raise InputError(f"`image` must have the shape [H,W,3] or [H,W,4], not {list(pixels.shape)}.")
    values = pixels.nan_to_num() if pixels.is_floating_point() else pixels / 255
    if values.min() < 0 or values.max() > 1.001:
        raise InputError("`image` must hold bytes, or floats from 0 to 1.")
    return (255 * values[..., :3] * values[..., 3:].prod(2, keepdim=True)).round().to(torch.uint8)
