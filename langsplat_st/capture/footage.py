"""A folder of photos, or a video, that has no poses yet."""

import hashlib
import logging
from pathlib import Path

from langsplat_st.capture import sfm
from langsplat_st.capture.capture import Capture, find_poses, from_colmap, read_capture
from langsplat_st.capture.photo_folders import photos_in
from langsplat_st.capture.video import VIDEO_SUFFIXES, extract_frames
from langsplat_st.support import programs
from langsplat_st.support.errors import InputError
from langsplat_st.support.progress import Progress, silent

log = logging.getLogger(__name__)


class Footage:
    """Photos or a video without poses. Estimated poses go in a folder that the caller names, never in the source."""

    def __init__(self, source: Path) -> None:
        self.source, self._is_video = source, source.is_file()
        self._images = source / "images" if photos_in(source / "images") else source
        files = [source] if self._is_video else photos_in(self._images)
        if not self._is_video and len(files) < 3:
            raise InputError(
                f"{source}: this is not a capture. It has no poses (a COLMAP model in sparse/0, or "
                f"transforms.json), and {len(files)} photos are too few to pose."
            )
        self.photo_count = None if self._is_video else len(files)
        sha = hashlib.sha256()
        for path in files:
            with path.open("rb") as file:
                sha.update(bytes(Path(path.name)) + hashlib.file_digest(file, "sha256").digest())
        self._key = sha.hexdigest()[:12]

    def is_posed_in(self, poses: Path) -> bool:
        return (poses / self._key / "sparse").is_dir()

    def require_programs(self, poses: Path) -> None:
        if not self.is_posed_in(poses):
            programs.require("colmap", f"{self.source} has no poses. Finding them")

    def posed(self, poses: Path, progress: Progress = silent) -> Capture:
        """Returns the posed capture. Runs colmap, unless `poses` already holds a result for the same input files."""
        self.require_programs(poses)
        folder = poses / self._key
        images = folder / "images" if self._is_video else self._images
        if not images.exists():
            extract_frames(self.source, images)
        photos = photos_in(images)
        if not self.is_posed_in(poses):
            sfm.reconstruct(images, photos, folder / "sparse", progress)
        capture = from_colmap(self.source, folder / "sparse", images)
        if len(capture.cameras) < len(photos):
            log.warning(
                "colmap posed %d of the %d photos; the rest are left out.", len(capture.cameras), len(photos)
            )
        return capture


def open_source(source: Path) -> Capture | Footage:
    if not source.exists():
        raise InputError(f"{source}: no such file or folder.")
    if source.is_file() and source.suffix.lower() not in VIDEO_SUFFIXES:
        raise InputError(f"{source}: expected a capture folder, or a video ({', '.join(VIDEO_SUFFIXES)}).")
    return read_capture(source) if source.is_dir() and find_poses(source) else Footage(source)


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
