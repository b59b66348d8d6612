"""A capture folder: finds its poses, and pairs them with its photos."""

import logging
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path, PurePosixPath

from torch import Tensor

from langsplat_st.errors import InputError
from langsplat_st.formats import colmap
from langsplat_st.formats.orientation import posed_photo
from langsplat_st.formats.photos import Photo
from langsplat_st.geometry import Camera

log = logging.getLogger(__name__)

_COLMAP_FOLDERS = ("sparse/0", "sparse", ".", "colmap/sparse/0")


@dataclass(frozen=True)
class Capture:
    folder: Path
    cameras: dict[str, Camera]  # every posed view, by its photo's name without the extension, in order
    photos: dict[str, Photo]  # those whose photo is present
    read_points: Callable[[], tuple[Tensor, Tensor]]  # positions [P,3] and colours [P,3]; P may be 0


def view_name(file_name: str) -> str:
    """What a view is called: its photo's path within the images folder, without the extension."""
    path = PurePosixPath(unicodedata.normalize("NFC", file_name).replace("\\", "/"))
    return str(path.parent / path.stem)


def read_capture(folder: Path) -> Capture:
    if not folder.is_dir():
        raise InputError(
            f"{folder}: {'this is a file, not a capture folder' if folder.exists() else 'no such folder'}."
        )
    model = next((folder / place for place in _COLMAP_FOLDERS if colmap.is_model(folder / place)), None)
    if model is None:
        raise InputError(f"{folder}: no COLMAP model here; expected sparse/0/cameras.bin or cameras.txt.")
    posed = colmap.read_cameras(model)
    read_points = cache(partial(colmap.read_points, model))
    if not posed:
        raise InputError(f"{model}: it lists no photos.")

    cameras, photos = {}, {}
    for listed, camera in sorted(posed.items()):
        name = view_name(listed)
        if name in cameras:
            raise InputError(f"{model}: two photos would both be the view {name!r}. Rename one of them.")
        path = folder / "images" / listed.replace("\\", "/")
        if path.is_file():
            photos[name] = posed_photo(path, camera, read_points)
        cameras[name] = photos[name].camera if name in photos else camera

    missing = [name for name in cameras if name not in photos]
    if not photos:
        raise InputError(
            f"{folder}: none of the {len(cameras)} posed photos, such as {min(posed)}, is in images/."
        )
    if missing:
        log.warning(
            "%d of the %d posed photos are missing, such as %s.", len(missing), len(cameras), missing[0]
        )
    return Capture(folder, cameras, photos, read_points)
