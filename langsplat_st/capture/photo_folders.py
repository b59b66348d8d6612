"""Finds the photo file for a name that a pose file lists."""

import unicodedata
from functools import cache
from pathlib import Path, PurePosixPath

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp")
_REDUCTIONS = ("", "_2", "_4", "_8")  # images_2 holds the photos at half their size


def view_name(file_name: str) -> str:
    """A photo's path, with forward slashes and without its extension."""
    path = PurePosixPath(unicodedata.normalize("NFC", file_name).replace("\\", "/"))
    return str(path.parent / path.stem if path.suffix.lower() in PHOTO_SUFFIXES else path)


def photos_in(folder: Path) -> list[Path]:
    """Returns a folder's photos, sorted. Skips other file types and hidden files, such as macOS's ._ files."""
    found = sorted(folder.iterdir()) if folder.is_dir() else []
    return [
        p for p in found if p.suffix.lower() in PHOTO_SUFFIXES and not p.name.startswith(".") and p.is_file()
    ]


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
