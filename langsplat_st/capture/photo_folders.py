"""Finds the photo file for a name that a pose file lists."""

import unicodedata
from functools import cache
from pathlib import Path, PurePosixPath

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp", ".heic", ".heif")
_REDUCTIONS = ("", "_2", "_4", "_8")  # images_2 holds the photos at half their size


def view_name(file_name: str) -> str:
    """A photo's path, with forward slashes and without its extension."""
    path = PurePosixPath(unicodedata.normalize("NFC", file_name).replace("\\", "/"))
    return str(path.parent / path.stem if path.suffix.lower() in PHOTO_SUFFIXES else path)


def files_in(folder: Path) -> list[Path]:
    """A folder's files, sorted. Skips hidden ones, such as macOS's ._ files."""
    found = sorted(folder.iterdir()) if folder.is_dir() else []
    return [path for path in found if not path.name.startswith(".") and path.is_file()]


def images_in(folder: Path) -> list[Path]:
    """A folder's image files, sorted."""
    photos = [path for path in files_in(folder) if path.suffix.lower() in PHOTO_SUFFIXES]
    # A phone may export the same photo as both HEIC and JPEG.
    converted = {p.stem for p in photos if p.suffix.lower() not in (".heic", ".heif")}
    return [p for p in photos if p.suffix.lower() not in (".heic", ".heif") or p.stem not in converted]


def is_visible(path: Path, root: Path) -> bool:
    """False for anything under `root` that is hidden, or in the folder of metadata that macOS adds to a zip."""
    return not any(part.startswith(".") or part == "__MACOSX" for part in path.relative_to(root).parts)


class PhotoFinder:
    """Searches a photo folder, then its downscaled copies (images_2, _4, _8). The file extension may differ."""

    def __init__(self, capture: Path, folder: Path | str) -> None:
        """`folder` is relative to `capture`."""
        self._folder = (capture / folder).absolute()
        # What lies beside the capture's own folder is not part of it.
        self._reductions = _REDUCTIONS if self._folder != capture.absolute() else ("",)
        self._index = cache(lambda folder: {view_name(path.name): path for path in images_in(folder)})

    def find(self, relative: PurePosixPath) -> tuple[Path, bool] | None:
        """Returns the file and whether it is a downscaled copy, or None if there is no such photo."""
        for reduction in self._reductions:
            exact = Path(f"{self._folder}{reduction}", relative)
            if path := exact if exact.is_file() else self._index(exact.parent).get(view_name(relative.name)):
                return path, bool(reduction)
        return None
