"""Rotates a photo and its camera upright together.

A photo's EXIF tag may say that it is stored rotated or mirrored. COLMAP estimates the pose of the pixels as stored,
other tools estimate it for the upright photo, and pose files do not record which convention was used.
"""

from collections.abc import Callable
from pathlib import Path

from torch import Tensor

from langsplat_st.capture.image_files import Orientation, read_header
from langsplat_st.capture.photos import Photo
from langsplat_st.geometry import Camera
from langsplat_st.support.errors import InputError

_THUMBNAIL_SIDE = 96


def posed_photo(
    path: Path, camera: Camera, read_points: Callable[[], tuple[Tensor, Tensor]], is_reduced_copy: bool
) -> Photo:
    """Pairs a photo with an upright camera, which is resized to the photo unless the photo is a reduced copy."""
    width, height, orientation, _ = read_header(path)
    upright, turned = orientation.size(width, height), camera
    for _ in range(orientation.turns):
        turned = turned.turned()
    # No camera takes a mirror image, so a photo that was posed as it is stored can be turned, but not mirrored.
    candidates = [(turned, Orientation(orientation.turns))]
    if orientation != Orientation():
        candidates.append((camera, orientation))
    photos = [
        Photo(path, c if is_reduced_copy else c.resized(*upright), max(upright), shown)
        for c, shown in candidates
        if c.has_shape_of(*upright)
    ]
    if not photos:
        raise InputError(
            f"{path}: the photo is {width}x{height}, but its camera is {camera.width}x{camera.height}. "
            "It was cropped or turned after it was posed."
        )
    if len(photos) == 1:
        return photos[0]
    # The photo is upside down, mirrored or square, so both conventions fit its shape and the 3D points' colours decide.
    # Without points, the tie goes to COLMAP's convention, which is listed first.
    return min(photos, key=lambda photo: _color_error(photo, *read_points()))


def _color_error(photo: Photo, positions: Tensor, colors: Tensor) -> float:
    """Returns the mean absolute colour difference between the 3D points in view and the pixels they project to."""
    camera, pixels, _ = photo.load(_THUMBNAIL_SIDE)
    places, seen = camera.locate(positions)
    x, y = places[seen].T
    return float((pixels[y, x] / 255 - colors[seen]).abs().mean()) if seen.any() else 0.0
