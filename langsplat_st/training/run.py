"""Runs training from a capture to a splat file: splits the photos, fits the splats and scores the result."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from langsplat_st.capture.capture import Capture
from langsplat_st.capture.photos import Picture
from langsplat_st.formats.splat_files import save_splats
from langsplat_st.geometry import Splats
from langsplat_st.render.renderer import Renderer
from langsplat_st.support.arrays import digest
from langsplat_st.support.errors import InputError
from langsplat_st.support.progress import Progress, silent
from langsplat_st.training.checkpoint import Checkpoint
from langsplat_st.training.fitting import fit
from langsplat_st.training.model import unactivated
from langsplat_st.training.place import covering_views
from langsplat_st.training.schedule import Schedule
from langsplat_st.training.scoring import Quality, quality
from langsplat_st.training.start import initial_splats

log = logging.getLogger(__name__)

_SCORED_TRAINING_VIEWS = 16


class Split(NamedTuple):
    training: list[str]
    test: list[str]


def split_views(capture: Capture, test_every: int | None = None, held_out: Collection[str] = ()) -> Split:
    """Splits the photos into training and test views. Views in `held_out` go in neither.

    Every `test_every`-th photo in name order, starting with the first, is a test view.
    """
    test = set(list(capture.photos)[::test_every]) if test_every else set()
    usable = [name for name in capture.photos if name not in held_out]
    split = Split([name for name in usable if name not in test], [name for name in usable if name in test])
    if not split.training:
        raise InputError(
            f"{capture.folder}: every photo is held out or kept for testing, so none is left to train on."
        )
    return split


def _not_hidden(capture: Capture, pictures: dict[str, Picture], part: str) -> dict[str, Picture]:
    """Leaves out the photos that are wholly masked. They teach nothing, and any splats would match them perfectly."""
    hidden = [name for name, picture in pictures.items() if picture.is_hidden]
    if hidden:
        photo = capture.photos[hidden[0]]
        if len(hidden) == len(pictures):
            raise InputError(
                f"{photo.mask or photo.path}: the masks hide every pixel of every {part} photo. Black or transparent "
                "pixels are ignored, and the rest are kept."
            )
        log.warning(
            "Masks hide all of %d %s photos, such as %s. Those are left out.", len(hidden), part, hidden[0]
        )
    return {name: picture for name, picture in pictures.items() if name not in hidden}


@dataclass(frozen=True)
class TrainingResult:
    splats: Splats
    quality: Quality  # at the schedule's size and SPP
    scored_on: str  # "test" or, if there are no test views, "training"


class TrainingRun:
    """One training run.

    The constructor loads the photos and creates the initial Gaussians. `fingerprint` hashes those inputs and the
    schedule, apart from its cap on Gaussians.
    """

    def __init__(
        self,
        capture: Capture,
        split: Split,
        schedule: Schedule,
        device: torch.device,
        start: Splats | None = None,
        progress: Progress = silent,
    ) -> None:
        self._progress = progress
        names, pictures = [*split.training, *split.test], {}
        for name in names:
            pictures[name] = capture.photos[name].load(schedule.size)
            progress("Reading photos", len(pictures) / len(names), "")
        training = _not_hidden(capture, {name: pictures[name] for name in split.training}, "training")
        test = _not_hidden(capture, {name: pictures[name] for name in split.test}, "test")
        self._training, self._test = list(training.values()), list(test.values())
        if start is None:
            start = initial_splats(
                *capture.read_points(), self._training, schedule.max_gaussians, schedule.seed
            )
            start = replace(start, offset=capture.offset)
        self._start, self._device = start, device
        self.covering_views = covering_views(start, [picture.camera for picture in self._training], device)
        self.schedule = schedule = schedule.for_place(self.covering_views)

        inputs = {name: values.numpy() for name, values in unactivated(start).items()}
        for i, (name, (camera, pixels, valid)) in enumerate(training.items()):
            inputs |= {
                f"pixels {i}": pixels.numpy(),
                f"viewmat {i}": camera.viewmat.numpy(),
                f"K {i}": camera.K.numpy(),
            }
            if valid is not None and (capture.photos[name].mask or capture.photos[name].alpha_is_mask):
                inputs[f"valid {i}"] = np.packbits(valid.numpy())
        uncapped = replace(
            schedule, max_gaussians=0, fits_memory=False
        )  # so that a run resumes under a lower cap
        self.fingerprint = digest(inputs | {repr(uncapped): np.zeros(1)})

    def train(self, output: Path, overwrite: bool = True) -> TrainingResult:
        """Fits, or resumes fitting, and writes `output`."""
        with Checkpoint(output, self.fingerprint) as checkpoint:
            splats = fit(self._start, self._training, self.schedule, self._device, checkpoint, self._progress)
        save_splats(splats, output, overwrite=overwrite)
        checkpoint.path.unlink(missing_ok=True)
        scored = self._test or self._training[:: -(-len(self._training) // _SCORED_TRAINING_VIEWS)]
        score = quality(
            Renderer(splats, self._device, depth=self.schedule.depth),
            scored,
            self.schedule.spp,
            self.schedule.resolve,
        )
        return TrainingResult(splats, score, "test" if self._test else "training")
