"""A folder of photos, or a video, that has no poses yet."""

import hashlib
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

from langsplat_st.capture import sfm
from langsplat_st.capture.capture import Capture, from_colmap
from langsplat_st.capture.mask_folders import find_masks
from langsplat_st.capture.photo_folders import view_name
from langsplat_st.capture.photos import save_as_jpeg
from langsplat_st.capture.unposed_photos import photos_under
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
        root = images or source.parent
        self._key = _digest((bytes(path.relative_to(root)), path) for path in photos or [source])
        # A capture may be given by its images/ folder, which has the masks beside it.
        masks = (
            find_masks(source.parent if source.name == "images" else source, dict.fromkeys(photos))
            if photos
            else {}
        )
        self._masks = {view_name(str(photo.relative_to(root))): mask for photo, mask in masks.items()}
        # Masks change the poses, so each set of masks has a model of its own.
        masks_key = _digest((bytes(Path(view)), mask) for view, mask in self._masks.items())
        self._model = Path(self._key, f"masks-{masks_key}" if masks else "", "sparse")

    def is_posed_in(self, poses: Path) -> bool:
        """Whether `poses` has poses for these photos, with their present masks or with others."""
        return bool(self._models_in(poses))

    def require_programs(self, poses: Path) -> None:
        if not (poses / self._model).is_dir():
            programs.require("colmap", f"{self.source} has no poses. Finding them")

    def posed(self, poses: Path, progress: Progress = silent) -> Capture:
        """Runs colmap and returns the posed capture. A result in `poses` for exactly these files is reused."""
        self.require_programs(poses)
        return self._posed_by(poses / self._model, poses, progress)

    def posed_earlier(self, poses: Path) -> Capture:
        """The capture with poses that are already in `poses`. If its masks have changed since, those are the latest."""
        models, exact = self._models_in(poses), poses / self._model
        model = exact if exact in models else max(models, key=lambda path: path.stat().st_mtime)
        return self._posed_by(model, poses, silent)

    def _models_in(self, poses: Path) -> list[Path]:
        return [
            path for pattern in ("sparse", "masks-*/sparse") for path in (poses / self._key).glob(pattern)
        ]

    def _posed_by(self, model: Path, poses: Path, progress: Progress) -> Capture:
        images, photos = self._readable_photos(poses / self._key / "images", progress)
        if not model.is_dir():
            masks = {photo: self._masks.get(view_name(str(photo.relative_to(images)))) for photo in photos}
            sfm.reconstruct(images, masks, model, progress)
        capture = from_colmap(self.source, model, images, self._masks)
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


def _digest(files: Iterable[tuple[bytes, Path]]) -> str:
    """A short hash of some names, and of the contents of a file for each."""
    sha = hashlib.sha256()
    for name, path in files:
        with path.open("rb") as file:
            sha.update(name + hashlib.file_digest(file, "sha256").digest())
    return sha.hexdigest()[:12]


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
    return source.posed_earlier(poses_beside(splats))
