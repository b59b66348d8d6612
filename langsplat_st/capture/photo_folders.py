"""Finds the photo file for a name that a pose file lists."""

import re
import unicodedata
from functools import cache
from pathlib import Path, PurePosixPath

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp", ".heic", ".heif")
_REDUCTIONS = ("", "_2", "_4", "_8")  # images_2 holds the photos at half their size
_NOT_PHOTOS = re.compile(r"(?i)mask|depth|normal|thumb|images_\d+$")  # names of folders


def view_name(file_name: str) -> str:
    """A photo's path, with forward slashes and without its extension."""
    path = PurePosixPath(unicodedata.normalize("NFC", file_name).replace("\\", "/"))
    return str(path.parent / path.stem if path.suffix.lower() in PHOTO_SUFFIXES else path)


def photos_in(folder: Path) -> list[Path]:
    """Returns a folder's photos, sorted. Skips other file types and hidden files, such as macOS's ._ files."""
    found = sorted(folder.iterdir()) if folder.is_dir() else []
    photos = [
        p for p in found if p.suffix.lower() in PHOTO_SUFFIXES and not p.name.startswith(".") and p.is_file()
    ]
    # A phone may export the same photo as both HEIC and JPEG.
    converted = {p.stem for p in photos if p.suffix.lower() not in (".heic", ".heif")}
    return [p for p in photos if p.suffix.lower() not in (".heic", ".heif") or p.stem not in converted]


def is_visible(path: Path, root: Path) -> bool:
    """False for anything under `root` that is hidden, or in the folder of metadata that macOS adds to a zip."""
    return not any(part.startswith(".") or part == "__MACOSX" for part in path.relative_to(root).parts)


def photos_under(folder: Path) -> list[Path]:
    """The photos in a folder and its subfolders, such as one for each camera of a rig. Skips masks and depth maps."""
    inner = sorted(
        path for pattern in ("*/", "*/*/") for path in folder.glob(pattern) if is_visible(path, folder)
    )
    wanted = [path for path in inner if not any(map(_NOT_PHOTOS.match, path.relative_to(folder).parts))]
    return [photo for path in (folder, *wanted) for photo in photos_in(path)]


class PhotoFinder:
    """Searches a photo folder, then its downscaled copies (images_2, _4, _8). The file extension may differ."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._index = cache(lambda folder: {view_name(path.name): path for path in photos_in(folder)})

    def find(self, relative: PurePosixPath) -> tuple[Path, bool] | None:
        """Returns the file and whether it is a downscaled copy, or None if there is no such photo."""
        for reduction in _REDUCTIONS:
            exact = self._folder.with_name(self._folder.name + reduction) / relative
            if path := exact if exact.is_file() else self._index(exact.parent).get(view_name(relative.name)):
                return path, bool(reduction)
        return None
