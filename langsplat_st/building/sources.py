"""Turns a capture into splats, cameras and pictures, estimating poses and training splats if they are missing.

Each function checks its inputs at once, and returns a function with the slow work, for the build to run under its lock.
"""

import logging
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

import torch

from langsplat_st.building.forecast import Forecast
from langsplat_st.building.pipeline import Source
from langsplat_st.capture.capture import Capture
from langsplat_st.capture.footage import Footage
from langsplat_st.capture.labels import labelled_views, read_labels
from langsplat_st.formats.splat_files import load_splats
from langsplat_st.geometry import Splats
from langsplat_st.support.errors import InputError
from langsplat_st.training.alignment import aligned_splats
from langsplat_st.training.run import TrainingRun, split_views
from langsplat_st.training.schedule import Schedule

log = logging.getLogger(__name__)


def with_splats(
    capture: Capture, file: Path, splats: Splats, labels: Path | None, device: torch.device, may_turn: bool
) -> Callable[[], Source]:
    held_out = labelled_views(read_labels(labels), capture.cameras)
    splats = aligned_splats(
        file, splats, capture, split_views(capture, held_out=held_out).training, device, may_turn
    )
    return lambda: _source(capture, splats, held_out)


def from_photos(
    found: Capture | Footage,
    labels: Path | None,
    folder: Path,
    schedule: Schedule,
    device: torch.device,
    progress: Forecast,
) -> Callable[[], Source]:
    labelled, poses = read_labels(labels), folder / "poses"
    if isinstance(found, Footage):
        found.require_programs(poses)

    def prepare() -> Source:
        capture = found.posed(poses, progress) if isinstance(found, Footage) else found
        held_out = labelled_views(labelled, capture.cameras)
        run = TrainingRun(
            capture, split_views(capture, held_out=held_out), schedule, device, progress=progress
        )
        trained = folder / "training" / f"{run.fingerprint[:12]}.ply"
        if not _is_readable(trained):
            progress.expect_training(run.schedule)
            progress.expect_models(run.covering_views)
            score = run.train(trained).quality
            log.info("Trained %s: PSNR %.1f dB on its own photos.", trained, score.psnr)
        splats = load_splats(trained).with_offset(capture.offset)
        return replace(_source(capture, splats, held_out), is_trained=True)

    return prepare


def _is_readable(file: Path) -> bool:
    try:
        load_splats(file)
    except InputError:  # not trained yet, or damaged since
        return False
    return True


def _source(capture: Capture, splats: Splats, held_out: Collection[str]) -> Source:
    pictures = {name: photo.load for name, photo in capture.photos.items()}
    return Source(capture.folder.resolve().name, splats, capture.cameras, pictures, held_out)
