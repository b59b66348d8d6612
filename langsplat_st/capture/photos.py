"""Loads a posed photo as the undistorted image that an ideal pinhole camera would take."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import ExifTags, Image
from torch import Tensor

from langsplat_st.geometry import Camera
from langsplat_st.support.errors import InputError

_CLOCKWISE_TURNS = {6: 1, 3: 2, 8: 3}  # by EXIF orientation; the mirrored ones are left as stored


class Picture(NamedTuple):
    camera: Camera
    pixels: Tensor  # [H,W,3] uint8
    valid: Tensor | None = None  # [H,W] bool: False where undistortion left no data. None if all are valid


class Header(NamedTuple):
    width: int  # as stored
    height: int
    turns: int  # clockwise quarter turns that make it upright


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: this photo cannot be read ({error}).") from error


def read_header(path: Path) -> Header:
    with _opened(path) as image:
        # Call the base class's getexif: the PNG plugin's version decodes the whole image to look for later EXIF data.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
        return Header(image.width, image.height, _CLOCKWISE_TURNS.get(orientation, 0))


def read_rgba(path: Path, width: int, height: int, turns: int) -> Tensor:
    """Returns uint8 RGBA [height,width,4], resized and rotated by `turns` clockwise quarter turns."""
    size = (height, width) if turns % 2 else (width, height)
    with _opened(path) as image:
        image.draft(None, size)  # JPEG can skip most of the work of a large reduction
        if image.mode.startswith("I"):  # Pillow would clip 16-bit grey, not scale it
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        pixels = np.array(image.convert("RGBA").resize(size, Image.Resampling.LANCZOS))
    return torch.from_numpy(pixels).rot90(-turns).contiguous()


@dataclass(frozen=True)
class Photo:
    path: Path
    camera: Camera  # upright, at the size of the original
    side: int  # the file's longer side in pixels; the file may be a reduced copy
    turns: int

    def load(self, longest_side: int) -> Picture:
        """Returns the photo upright, downscaled and undistorted.

        Transparent pixels become black, like empty renders.
        """
        camera = self.camera.reduced(min(longest_side, self.side))
        rgba = read_rgba(self.path, camera.width, camera.height, self.turns).float()
        rgb = rgba[..., :3] * (rgba[..., 3:] / 255)
        valid = None
        if camera.lens.bends:
            grid = (
                camera.in_photo(camera.pixel_centres()) / torch.tensor([camera.width, camera.height]) * 2 - 1
            )
            planes = rgb.permute(2, 0, 1)[None]
            planes = torch.nn.functional.grid_sample(
                planes, grid[None], "bicubic", "border", align_corners=False
            )
            rgb, inside = planes[0].permute(1, 2, 0), (grid.abs() <= 1).all(-1)
            valid = None if inside.all() else inside
        return Picture(camera, rgb.round().clamp(0, 255).to(torch.uint8).contiguous(), valid)
