"""A folder of photos, or a video, that has no poses yet."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path

from langsplat_st.capture import sfm
from langsplat_st.capture.capture import Capture, from_colmap
from langsplat_st.capture.photo_folders import photos_under
from langsplat_st.capture.photos import save_as_jpeg
from langsplat_st.capture.video import extract_frames
from langsplat_st.support import programs
from langsplat_st.support.errors import InputError
from langsplat_st.support.progress import Progress, silent
from langsplat_st.support.safe_writes import scratch_folder

log = logging.getLogger(__name__)

_READ_BY_COLMAP = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp")


class Footage:
    """Photos or a video without poses. The poses go in a folder that the caller chooses, never among the photos."""

    def __init__(self, source: Path, images: Path | None = None, photos: Sequence[Path] = ()) -> None:
        """For a video, give only `source`. Otherwise `photos` lie in or under the folder `images`."""
        self.source, self._images, self.photos = source, images, photos
        sha = hashlib.sha256()
        for path in photos or [source]:
            with path.open("rb") as file:
                name = path.relative_to(images or source.parent)
                sha.update(bytes(name) + hashlib.file_digest(file, "sha256").digest())
        self._key = sha.hexdigest()[:12]

    def is_posed_in(self, poses: Path) -> bool:
        return (poses / self._key / "sparse").is_dir()

    def require_programs(self, poses: Path) -> None:
        if not self.is_posed_in(poses):
            programs.require("colmap", f"{self.source} has no poses. Finding them")

    def posed(self, poses: Path, progress: Progress = silent) -> Capture:
        """Runs colmap and returns the posed capture. A result in `poses` for exactly these files is reused."""
        self.require_programs(poses)
        folder = poses / self._key
        images, photos = self._readable_photos(folder / "images", progress)
        if not self.is_posed_in(poses):
            sfm.reconstruct(images, photos, folder / "sparse", progress)
        capture = from_colmap(self.source, folder / "sparse", images)
        if len(capture.cameras) < len(photos):
            log.warning(
                "colmap posed %d of the %d photos; the rest are left out.", len(capture.cameras), len(photos)
            )
        return capture

    def _readable_photos(self, copies: Path, progress: Progress) -> tuple[Path, Sequence[Path]]:
        """The photos and their folder, in a format that colmap reads. JPEG copies are made in `copies` if necessary."""
        if self._images and all(photo.suffix.lower() in _READ_BY_COLMAP for photo in self.photos):
            return self._images, self.photos
        if not copies.exists() and self._images is None:
            extract_frames(self.source, copies, progress)
        elif not copies.exists() and self._images:
            with scratch_folder(copies.parent) as scratch:
                for done, photo in enumerate(self.photos, 1):
                    copy = scratch / photo.relative_to(self._images)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    if photo.suffix.lower() in _READ_BY_COLMAP:
                        copy.write_bytes(photo.read_bytes())
                    else:
                        save_as_jpeg(photo, copy.with_suffix(".jpg"))
                    progress("Converting photos", done / len(self.photos), "")
                scratch.rename(copies)
        return copies, photos_under(copies)


def poses_beside(splats: Path) -> Path:
    """Returns the folder beside a splat file where `train` saves estimated poses, and where they are read back."""
    return splats.with_name(f"{splats.name}.poses")


def capture_of(splats: Path, source: Capture | Footage) -> Capture:
    """Returns the posed capture that existing splats were trained on.

    Poses are never estimated here, because new poses would be in a different coordinate frame from the splats.
    """
    if isinstance(source, Capture):
        return source
    if not source.is_posed_in(poses_beside(splats)):
        raise InputError(
            f"{source.source}: it has no poses, so {splats} cannot be matched to it. Give the capture that "
            "the splats were trained on, with its poses, or leave the splats out to train new ones."
        )
    return source.posed(poses_beside(splats))
