"""Loads a posed photo as the undistorted image that an ideal pinhole camera would take."""

from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import ExifTags, Image, ImageCms
from torch import Tensor

from langsplat_st.capture.image_files import Orientation, as_stored, opened_image, read_header
from langsplat_st.capture.masks import read_mask
from langsplat_st.geometry import Camera


class Picture(NamedTuple):
    camera: Camera
    pixels: Tensor  # [H,W,3] uint8
    valid: Tensor | None = None  # [H,W] bool: False where masked or outside the lens. None if all are valid

    @property
    def is_hidden(self) -> bool:
        """Whether no pixel is valid."""
        return self.valid is not None and not self.valid.any()


def lens_of(path: Path) -> tuple:
    """A value that is equal for photos that were taken through the same lens, at the same zoom and size."""
    with opened_image(path) as image:
        tags = Image.Image.getexif(image)
        optics = tags.get_ifd(ExifTags.IFD.Exif)
        names = (ExifTags.Base.FocalLength, ExifTags.Base.FocalLengthIn35mmFilm, ExifTags.Base.LensModel)
        return (
            *read_header(path)[:2],
            str(tags.get(ExifTags.Base.Model)),
            *(str(optics.get(name)) for name in names),
        )


def save_as_jpeg(photo: Path, copy: Path) -> None:
    """Keeps the EXIF data, from which colmap takes the focal length, and the colour profile."""
    with opened_image(photo) as image:
        rgb, exif, profile = image.convert("RGB"), image.getexif(), image.info.get("icc_profile")
    rgb.save(copy, quality=95, exif=exif, icc_profile=profile)


def _in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Phones save wide-gamut photos, which look dull if their profile is ignored. An unusable profile is ignored."""
    with suppress(ImageCms.PyCMSError):
        if profile and "sRGB" not in ImageCms.getProfileDescription(BytesIO(profile)):
            return ImageCms.profileToProfile(image, BytesIO(profile), ImageCms.createProfile("sRGB")) or image
    return image


def read_rgba(path: Path, width: int, height: int, orientation: Orientation) -> Tensor:
    """Returns uint8 RGBA [height,width,4]: the stored pixels, shown in `orientation` and resized."""
    size = orientation.size(width, height)
    with opened_image(path) as image:
        image.draft(None, size)  # JPEG can skip most of the work of a large reduction
        pixels = rgba_of(as_stored(image), size)
    return orientation.shown(pixels).contiguous()


def rgba_of(image: Image.Image, size: tuple[int, int]) -> Tensor:
    """An image of any mode as uint8 sRGB with alpha [H,W,4], resized to `size`, which is (W, H)."""
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        image, profile = _grey_in_bytes(image), None
    elif image.mode == "La":  # which Pillow converts to nothing else
        image = image.convert("LA")
    return torch.from_numpy(
        np.array(_in_srgb(image.convert("RGBA").resize(size, Image.Resampling.LANCZOS), profile))
    )


def _grey_in_bytes(image: Image.Image) -> Image.Image:
    """Pillow would clip deep grey, not scale it. Its modes I and F have no set white, so the values decide."""
    values = np.nan_to_num(np.asarray(image), posinf=0)
    whites = {"F": (1, 255, 65535), "I": (255, 65535)}.get(image.mode, (65535,))
    white = next((level for level in whites if values.max() <= 1.5 * level), values.max())
    grey = Image.fromarray((values * np.float32(255 / white)).round().clip(0, 255).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey


@dataclass(frozen=True)
class Photo:
    path: Path
    camera: Camera  # upright, at the size of the original
    side: int  # the file's longer side in pixels; the file may be a reduced copy
    orientation: Orientation  # from the stored pixels to those of `camera`
    mask: Path | None = None  # an image in which black marks the pixels to ignore
    alpha_is_mask: bool = False  # whether transparent pixels are to be ignored too, or are empty space

    def load(self, longest_side: int) -> Picture:
        """Returns the photo upright, downscaled and undistorted.

        Transparent pixels become black, like empty renders.
        """
        camera = self.camera.reduced(min(longest_side, self.side))
        rgba = read_rgba(self.path, camera.width, camera.height, self.orientation).float()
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
        """[H,W]: the share of each pixel that the mask keeps."""
        assert self.mask is not None
        kept = self.orientation.shown(read_mask(self.mask, self.path)).float()
        return torch.nn.functional.interpolate(kept[None, None], (height, width), mode="area")[0, 0]
