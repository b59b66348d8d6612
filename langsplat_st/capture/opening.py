"""Opens whatever a user gives as a capture: a folder, a zip archive of one, or a video."""

import logging
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from langsplat_st.capture.capture import Capture, find_poses, read_capture
from langsplat_st.capture.footage import Footage
from langsplat_st.capture.photo_folders import is_visible
from langsplat_st.capture.trainer_output import refuse_trainer_output
from langsplat_st.capture.unposed_photos import photos_in, photos_under
from langsplat_st.capture.video import VIDEO_SUFFIXES
from langsplat_st.support.archives import unpack
from langsplat_st.support.errors import InputError

log = logging.getLogger(__name__)

CAPTURE_SUFFIXES = (".zip", *VIDEO_SUFFIXES)
_FEWEST_PHOTOS = 3


@contextmanager
def opened_capture(source: Path) -> Iterator[Capture | Footage]:
    """Yields a Capture if the source has poses, and otherwise Footage. A zip stays unpacked until the block ends."""
    if not source.exists():
        raise InputError(f"{source}: no such file or folder.")
    if source.is_dir():
        yield _in_folder(source)
    elif source.suffix.lower() in VIDEO_SUFFIXES:
        yield Footage(source)
    elif source.suffix.lower() == ".zip":
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch).resolve() / source.stem
            folder.mkdir()
            unpack(source, folder)
            try:
                yield _in_folder(folder)
            except InputError as error:
                raise InputError(str(error).replace(str(folder), str(source))) from error
    else:
        raise InputError(
            f"{source}: expected a capture folder, a zip of one, or a video ({', '.join(VIDEO_SUFFIXES)})."
        )


def _in_folder(folder: Path) -> Capture | Footage:
    if find_poses(folder):
        return read_capture(folder)
    if len(photos_in(folder)) < _FEWEST_PHOTOS and not (folder / "images").is_dir():
        refuse_trainer_output(folder)
        for pattern in ("*/", "*/*/"):
            inner = [
                path for path in sorted(folder.glob(pattern)) if is_visible(path, folder) and find_poses(path)
            ]
            if len(inner) == 1:
                log.info("Using the capture in %s.", inner[0].relative_to(folder))
                return read_capture(inner[0])
            if inner:
                names = ", ".join(str(path.relative_to(folder)) for path in inner[:8])
                raise InputError(f"{folder}: it holds several captures. Give one of them: {names}.")
    entries = [path for path in folder.iterdir() if is_visible(path, folder)]
    if (
        len(entries) == 1
        and entries[0].is_dir()
        and entries[0].name != "images"
        and not entries[0].is_symlink()
    ):
        return _in_folder(entries[0])
    images = folder / "images" if photos_under(folder / "images") else folder
    photos = photos_in(images) if len(photos_in(images)) >= _FEWEST_PHOTOS else photos_under(images)
    if len(photos) < _FEWEST_PHOTOS:
        for path in filter(Path.is_dir, sorted(entries)):
            refuse_trainer_output(path)
        raise InputError(
            f"{folder}: this is not a capture. It has no poses (a COLMAP model in sparse/0, or transforms.json), "
            f"and posing needs at least {_FEWEST_PHOTOS} photos. It holds {_contents(folder)}."
        )
    used = sorted({str(photo.parent.relative_to(folder)) for photo in photos})
    if len(used) > 1 or photos[0].parent != images:
        log.info("Using the photos in %s.", ", ".join(used))
    return Footage(folder, images, photos)


def _contents(folder: Path) -> str:
    files = [
        path for path in islice(folder.rglob("*"), 10_000) if path.is_file() and is_visible(path, folder)
    ]
    kinds = Counter(path.suffix.lower() or "with no extension" for path in files)
    listed = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common(5))
    if not files:
        return "no files"
    advice = "Give a video or a splat file by its own path, and export raw photos as JPEG"
    return f"these files: {listed}. {advice}"
