"""The public training function, `langsplat_st.train`."""

import tempfile
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import torch

from langsplat_st.capture.footage import Footage, capture_of, poses_beside
from langsplat_st.capture.labels import labelled_views, read_labels
from langsplat_st.capture.opening import opened_capture
from langsplat_st.formats.splat_files import load_splats, require_savable
from langsplat_st.geometry import Splats
from langsplat_st.raster import checks
from langsplat_st.render.spp import parse_spp
from langsplat_st.support import devices
from langsplat_st.support.errors import InputError
from langsplat_st.support.progress import Progress
from langsplat_st.support.progress_bars import progress_bars
from langsplat_st.training.alignment import aligned_splats
from langsplat_st.training.run import TrainingRun, split_views
from langsplat_st.training.schedule import default_schedule


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainedSplats(Splats):
    """Splats, with their score against the photos.

    Attributes:
        psnr: The mean PSNR in dB, at the size and SPP of training.
        ssim: The mean SSIM, on the same renders.
        scored_on: "test" if some photos were kept out of training for this score, and otherwise "training".
    """

    psnr: float
    ssim: float
    scored_on: str


def train(
    capture: str | PathLike[str],
    output: str | PathLike[str] | None = None,
    *,
    steps: int | None = None,
    spp: int | str | None = None,
    resolve: bool = False,
    depth: str = "center",
    init: str | PathLike[str] | None = None,
    noise_penalty: bool = True,
    test_every: int | None = None,
    hold_out: str | PathLike[str] | None = None,
    size: int | None = None,
    max_gaussians: int | None = None,
    seed: int = 0,
    overwrite: bool = False,
    device: str | torch.device = "auto",
    progress: Progress | bool = True,
) -> TrainedSplats:
    """Fits splats to photos, as `langsplat-st train` does.

    Args:
        capture: A folder of photos, with or without poses; a zip of one; or a video.
        output: A .ply, .glb or .gltf to write. Checkpoints and new poses are kept beside it, so that a stopped
            run can resume. Without it, nothing is kept on disk.
        steps: The number of training steps: by default 30,000 on a GPU, or 1,000 with `init`. On a CPU it is 3,000
            for a table top, and more for a larger place.
        spp: Trains through stochastic rendering with this many samples per pixel. None or "sorted" uses
            sorted blending.
        resolve: With `spp`, whether to train through resolved blending, which has no noise penalty.
        depth: The depth mode: "center", or "plane" together with `spp`.
        init: A splat file to fine-tune, in place of starting from the capture's points.
        noise_penalty: With `spp`, whether the loss also includes the variance of the samples.
        test_every: Keeps every Nth photo out of training, and scores the result on those.
        hold_out: A folder of labels. The views that it labels are neither trained on nor scored.
        size: Photos are reduced to this longer side: by default 1,600 on a GPU and 512 on a CPU.
        max_gaussians: The cap on the number of Gaussians: by default 3,000,000 on a GPU. On a CPU it is 100,000
            for a table top, and more for a larger place.
        seed: The random seed for the order of the photos and for the samples.
        overwrite: Whether `output` may replace a file that is already there.
        device: "auto", "cpu", "cuda" or "cuda:N".
        progress: True draws progress bars. A function is called with (stage, share done, detail) instead.

    Returns:
        The splats, on the CPU, in the capture's coordinates.
    """
    source, resolved = Path(capture), devices.resolve(device)
    choices = {
        "steps": steps,
        "spp": parse_spp(spp),
        "resolve": resolve,
        "size": size,
        "max_gaussians": max_gaussians,
    }
    schedule = default_schedule(
        resolved, fine_tuning=init is not None, noise_penalty=noise_penalty, seed=seed, depth=depth, **choices
    )
    if test_every is not None:
        checks.integer("test_every", test_every, 2, 2**31)
    if init and max_gaussians:
        raise InputError("`max_gaussians` has no meaning with `init`, which adds no Gaussians.")

    if output:
        require_savable(Path(output), overwrite)
    labels, start = read_labels(Path(hold_out) if hold_out else None), load_splats(init) if init else None

    with (
        tempfile.TemporaryDirectory() as scratch,
        opened_capture(source) as found,
        progress_bars(progress) as report,
    ):
        file = Path(output or Path(scratch, "splats.ply"))
        if init:
            posed = capture_of(Path(init), found)
        else:
            posed = found.posed(poses_beside(file), report) if isinstance(found, Footage) else found
        split = split_views(posed, test_every, labelled_views(labels, posed.cameras))
        if init and start is not None:
            start = aligned_splats(Path(init), start, posed, split.training, resolved, may_turn=True)
        result = TrainingRun(posed, split, schedule, resolved, start, report).train(file, overwrite)
    return TrainedSplats(**vars(result.splats), **result.quality._asdict(), scored_on=result.scored_on)
