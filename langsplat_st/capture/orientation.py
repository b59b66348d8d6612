"""Brings a camera and its photo upright together.

A photo's EXIF tag may say that it is stored on its side. COLMAP poses the pixels as stored, other tools pose
them upright, and no file says which was done.
"""

from collections.abc import Callable
from pathlib import Path

from torch import Tensor

from langsplat_st.capture.photos import Photo, read_header
from langsplat_st.geometry import Camera
from langsplat_st.support.errors import InputError

_THUMBNAIL_SIDE = 96


def posed_photo(
    path: Path, camera: Camera, read_points: Callable[[], tuple[Tensor, Tensor]], is_reduced_copy: bool
) -> Photo:
    """The photo with an upright camera. That has the photo's size, unless the photo is a reduced copy."""
    width, height, turns = read_header(path)
    upright = (height, width) if turns % 2 else (width, height)
    turned = camera
    for _ in range(turns):
        turned = turned.turned()
    readings = [turned, camera] if turns else [camera]
    fitting = [c if is_reduced_copy else c.resized(*upright) for c in readings if c.has_shape_of(*upright)]
    photos = [Photo(path, c, max(upright), turns) for c in fitting]
    if not photos:
        raise InputError(
            f"{path}: the photo is {width}x{height}, but its camera is {camera.width}x{camera.height}. "
            "It was cropped or turned after it was posed."
        )
    if len(photos) == 1:
        return photos[0]
    # Upside down or square, so the shape does not tell. Without points, COLMAP's reading comes first.
    return min(photos, key=lambda photo: _disagreement(photo, *read_points()))


def _disagreement(photo: Photo, positions: Tensor, colors: Tensor) -> float:
    """How far the colours of the points in view are from those of the pixels that they land on."""
    camera, pixels, _ = photo.load(_THUMBNAIL_SIDE)
    places, seen = camera.locate(positions)
    x, y = places[seen].T
    return float((pixels[y, x] / 255 - colors[seen]).abs().mean()) if seen.any() else 0.0
