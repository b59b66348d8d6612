"""Turns a capture into splats, cameras and pictures, estimating poses and training splats if they are missing.

Each function checks its inputs at once, and returns a function with the slow work, for the build to run under its lock.
"""

import logging
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

import torch

from langsplat_st.building.pipeline import Source
from langsplat_st.capture.capture import Capture
from langsplat_st.capture.footage import Footage, capture_of
from langsplat_st.capture.labels import labelled_views, read_labels
from langsplat_st.formats.splat_files import load_splats
from langsplat_st.geometry import Splats
from langsplat_st.support.progress import Progress
from langsplat_st.training.alignment import require_same_frame
from langsplat_st.training.run import TrainingRun, split_views
from langsplat_st.training.schedule import Schedule

log = logging.getLogger(__name__)


def with_splats(
    found: Capture | Footage, splats_file: Path, labels: Path | None, device: torch.device
) -> Callable[[], Source]:
    splats = load_splats(splats_file)
    capture = capture_of(splats_file, found)
    held_out = labelled_views(read_labels(labels), capture.cameras)
    photos = [capture.photos[name] for name in split_views(capture, held_out=held_out).training]
    require_same_frame(splats, photos, str(splats_file), str(capture.folder), device)
    return lambda: replace(_source(capture, splats, held_out), file=splats_file)


def from_photos(
    found: Capture | Footage,
    labels: Path | None,
    folder: Path,
    schedule: Schedule,
    device: torch.device,
    progress: Progress,
) -> Callable[[], Source]:
    labelled, poses = read_labels(labels), folder / "poses"
    if isinstance(found, Footage):
        found.require_programs(poses)

    def prepare() -> Source:
        capture = found.posed(poses, progress) if isinstance(found, Footage) else found
        held_out = labelled_views(labelled, capture.cameras)
        run = TrainingRun(capture, split_views(capture, held_out=held_out), schedule, progress=progress)
        trained = folder / "training" / f"{run.fingerprint[:12]}.ply"
        if not trained.exists():
            score = run.train(trained, device).quality
            log.info("Trained %s: PSNR %.1f dB on its own photos.", trained, score.psnr)
        return _source(capture, load_splats(trained), held_out)

    return prepare


def _source(capture: Capture, splats: Splats, held_out: Collection[str]) -> Source:
    pictures = {name: photo.load for name, photo in capture.photos.items()}
    return Source(capture.folder.resolve().name, splats, capture.cameras, pictures, held_out)
