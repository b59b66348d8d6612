"""Reads a mask: an image whose black pixels mark what to ignore in a photo."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from langsplat_st.capture.image_files import Orientation, as_stored, opened_image, orientation_of, read_header
from langsplat_st.support.errors import InputError

_LOSSY_FORMATS = ("JPEG", "MPO", "WEBP", "HEIF")


def read_mask(path: Path, photo: Path) -> Tensor:
    """bool [H,W]: the pixels that are kept, at the mask's size, and the same way round as the photo is stored."""
    with opened_image(path) as image:
        own, is_lossy = orientation_of(image), image.format in _LOSSY_FORMATS
        levels, opaque = _levels(as_stored(image))
    # Any colour but black is kept, since a label may be as dark as 1. Lossy formats leave black only nearly black.
    kept = levels > (levels.max() // 4 if is_lossy else 0)
    if opaque is not None:
        kept &= opaque
        if opaque.any() and not opaque.all() and not kept.any():
            raise InputError(
                f"{path}: this mask is black on transparent, so it is not clear which part to ignore. Save the masks "
                "with black for what to ignore, and white for the rest."
            )
    mask, (width, height, orientation, _) = torch.from_numpy(kept), read_header(photo)
    # A mask with no tag of its own is normally stored as its photo is, but its shape may show that it was made upright.
    is_upright = orientation.turns % 2 and width != height and (mask.shape[1] > len(mask)) != (width > height)
    return orientation.stored(own.shown(mask)) if own != Orientation() or is_upright else mask


def _levels(image: Image.Image) -> tuple[np.ndarray, np.ndarray | None]:
    """Each pixel's brightest channel [H,W] and, if the image has transparency, which pixels are opaque."""
    if image.has_transparency_data:
        rgba = np.asarray(image.convert("RGBA"))
        return rgba[..., :3].max(2), rgba[..., 3] > rgba[..., 3].max() // 2
    if len(image.getbands()) == 1 and image.mode != "P":
        return np.asarray(image), None
    return np.asarray(image.convert("RGB")).max(2), None


def save_plain_mask(mask: Path | None, photo: Path, output: Path) -> None:
    """Saves a black and white mask of the photo's stored size. With no mask, it is all white."""
    size = read_header(photo)[:2]
    kept = Image.fromarray(read_mask(mask, photo).numpy()) if mask else Image.new("1", (1, 1), 1)
    output.parent.mkdir(parents=True, exist_ok=True)
    kept.convert("L").resize(size, Image.Resampling.NEAREST).save(output, compress_level=1)
