"""Rotates a photo and its camera upright together.

A photo's EXIF tag may say that it is stored rotated. COLMAP estimates the pose of the pixels as stored, other tools
estimate it for the upright photo, and pose files do not record which convention was used.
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
    """Pairs a photo with an upright camera, which is resized to the photo unless the photo is a reduced copy."""
    width, height, turns, _ = read_header(path)
    upright = (height, width) if turns % 2 else (width, height)
    turned = camera
    for _ in range(turns):
        turned = turned.turned()
    candidates = [turned, camera] if turns else [camera]
    fitting = [c if is_reduced_copy else c.resized(*upright) for c in candidates if c.has_shape_of(*upright)]
    photos = [Photo(path, c, max(upright), turns) for c in fitting]
    if not photos:
        raise InputError(
            f"{path}: the photo is {width}x{height}, but its camera is {camera.width}x{camera.height}. "
            "It was cropped or turned after it was posed."
        )
    if len(photos) == 1:
        return photos[0]
    # The photo is upside down or square, so both conventions fit its shape and the 3D points' colours decide. Without
    # points, the tie goes to COLMAP's convention, which is listed first.
    return min(photos, key=lambda photo: _color_error(photo, *read_points()))


def _color_error(photo: Photo, positions: Tensor, colors: Tensor) -> float:
    """Returns the mean absolute colour difference between the 3D points in view and the pixels they project to."""
    camera, pixels, _ = photo.load(_THUMBNAIL_SIDE)
    places, seen = camera.locate(positions)
    x, y = places[seen].T
    return float((pixels[y, x] / 255 - colors[seen]).abs().mean()) if seen.any() else 0.0
