"""Loads a posed photo as the undistorted image that an ideal pinhole camera would take."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pillow_heif
import torch
from PIL import ExifTags, Image, ImageCms
from torch import Tensor

from langsplat_st.geometry import Camera
from langsplat_st.support.errors import InputError

pillow_heif.register_heif_opener()

_CLOCKWISE_TURNS = {6: 1, 3: 2, 8: 3}  # by EXIF orientation; the mirrored ones are left as stored


class Picture(NamedTuple):
    camera: Camera
    pixels: Tensor  # [H,W,3] uint8
    valid: Tensor | None = None  # [H,W] bool: False where masked or outside the lens. None if all are valid


class Header(NamedTuple):
    width: int  # as stored
    height: int
    turns: int  # clockwise quarter turns that make it upright
    has_alpha: bool


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except (OSError, EOFError, SyntaxError, RuntimeError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: this photo cannot be read ({error}).") from error


def read_header(path: Path) -> Header:
    with _opened(path) as image:
        # Call the base class's getexif: the PNG plugin's version decodes the whole image to look for later EXIF data.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
        return Header(
            image.width, image.height, _CLOCKWISE_TURNS.get(orientation, 0), image.has_transparency_data
        )


def lens_of(path: Path) -> tuple:
    """A value that is equal for photos that were taken through the same lens, at the same zoom and size."""
    with _opened(path) as image:
        tags = Image.Image.getexif(image)
        optics = tags.get_ifd(ExifTags.IFD.Exif)
        names = (ExifTags.Base.FocalLength, ExifTags.Base.FocalLengthIn35mmFilm, ExifTags.Base.LensModel)
        return (*image.size, str(tags.get(ExifTags.Base.Model)), *(str(optics.get(name)) for name in names))


def save_as_jpeg(photo: Path, copy: Path) -> None:
    """Keeps the EXIF data, from which colmap takes the focal length, and the colour profile."""
    with _opened(photo) as image:
        rgb, exif, profile = image.convert("RGB"), image.getexif(), image.info.get("icc_profile")
    rgb.save(copy, quality=95, exif=exif, icc_profile=profile)


def _in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Phones save wide-gamut photos, which look dull if their profile is ignored. An unusable profile is ignored."""
    with suppress(ImageCms.PyCMSError):
        if profile and "sRGB" not in ImageCms.getProfileDescription(BytesIO(profile)):
            return ImageCms.profileToProfile(image, BytesIO(profile), ImageCms.createProfile("sRGB")) or image
    return image


def read_rgba(path: Path, width: int, height: int, turns: int) -> Tensor:
    """Returns uint8 RGBA [height,width,4], resized and rotated by `turns` clockwise quarter turns."""
    size = (height, width) if turns % 2 else (width, height)
    with _opened(path) as image:
        image.draft(None, size)  # JPEG can skip most of the work of a large reduction
        if image.mode.startswith("I"):  # Pillow would clip 16-bit grey, not scale it
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        pixels = np.array(
            _in_srgb(
                image.convert("RGBA").resize(size, Image.Resampling.LANCZOS), image.info.get("icc_profile")
            )
        )
    return torch.from_numpy(pixels).rot90(-turns).contiguous()


@dataclass(frozen=True)
class Photo:
    path: Path
    camera: Camera  # upright, at the size of the original
    side: int  # the file's longer side in pixels; the file may be a reduced copy
    turns: int
    mask: Path | None = None  # an image in which black marks the pixels to ignore
    alpha_is_mask: bool = False  # whether transparent pixels are to be ignored too, or are empty space

    def load(self, longest_side: int) -> Picture:
        """Returns the photo upright, downscaled and undistorted.

        Transparent pixels become black, like empty renders.
        """
        camera = self.camera.reduced(min(longest_side, self.side))
        rgba = read_rgba(self.path, camera.width, camera.height, self.turns).float()
        rgb = rgba[..., :3] * (rgba[..., 3:] / 255)
        known = rgba[..., 3] / 255 if self.alpha_is_mask else torch.ones_like(rgb[..., 0])
        if self.mask:
            known *= self._mask_at(camera.width, camera.height)
        planes = torch.cat([rgb, known[..., None]], dim=2)
        if camera.lens.bends:
            grid = (
                camera.in_photo(camera.pixel_centres()) / torch.tensor([camera.width, camera.height]) * 2 - 1
            )
            stack = planes.permute(2, 0, 1)[None]
            stack = torch.nn.functional.grid_sample(
                stack, grid[None], "bicubic", "border", align_corners=False
            )
            planes = stack[0].permute(1, 2, 0)
            planes[..., 3] *= (grid.abs() <= 1).all(-1)
        pixels, valid = (
            planes[..., :3].round().clamp(0, 255).to(torch.uint8).contiguous(),
            planes[..., 3] > 0.95,
        )
        return Picture(camera, pixels, None if valid.all() else valid)

    def _mask_at(self, width: int, height: int) -> Tensor:
        """[H,W]: the share of each pixel that the mask keeps. Its white may be stored as 255 or as 1."""
        assert self.mask is not None
        with _opened(self.mask) as image:
            grey = np.asarray(
                Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA")).convert(
                    "L"
                )
            )
        kept = torch.from_numpy(grey > grey.max() // 2).float()
        # The mask is normally stored the same way round as the photo's pixels, but it may have been made upright.
        is_upright = self.turns % 2 and width != height and (kept.shape[1] > len(kept)) == (width > height)
        kept = kept if is_upright else kept.rot90(-self.turns)
        return torch.nn.functional.interpolate(kept[None, None], (height, width), mode="area")[0, 0]
