"""The training loop of 3D Gaussian Splatting."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from langsplat_st.capture.photos import Picture
from langsplat_st.geometry import Camera, Splats
from langsplat_st.raster.api import rasterization, view_colors
from langsplat_st.render.renderer import near_plane_for
from langsplat_st.support.errors import InputError
from langsplat_st.support.progress import Progress
from langsplat_st.training.checkpoint import Checkpoint
from langsplat_st.training.density import DensityControl, within_cap
from langsplat_st.training.learning import LearningCheck
from langsplat_st.training.losses import noise_loss, photometric_loss, psnr
from langsplat_st.training.memory import fitted_to_memory, kept_on
from langsplat_st.training.model import TrainableSplats, unactivated
from langsplat_st.training.place import too_wide, usual_distance
from langsplat_st.training.schedule import Schedule
from langsplat_st.training.start import scene_extent

log = logging.getLogger(__name__)

_REPORT_EVERY = 10  # steps between progress reports; reading the PSNR forces a GPU synchronisation
_SMALLEST_COARSE_SIDE = 128
_EXTENT_IN_DISTANCES = 1.5


def fit(
    start: Splats,
    pictures: Sequence[Picture],
    schedule: Schedule,
    device: torch.device,
    checkpoint: Checkpoint,
    progress: Progress,
) -> Splats:
    """Trains the splats and returns them on the CPU.

    Each step's randomness depends only on the seed and the step number, so a run can resume from a checkpoint.
    """
    first, saved = checkpoint.load()
    if saved:
        log.info("Resuming from step %d of %d.", first, schedule.steps)
    sources = kept_on(device, pictures)
    schedule = fitted_to_memory(schedule, pictures, device, len(saved.get("means", ())))
    state = saved or unactivated(start)
    if not schedule.fine_tuning:
        state = within_cap(state, schedule.max_gaussians)
    model = TrainableSplats(state, device)
    cameras = [picture.camera for picture in pictures]
    extent, distance = scene_extent(cameras, start.means), usual_distance(cameras, start.means)
    if (
        schedule.narrowing
    ):  # the path through a house is long, but its walls are as near as a table top's things
        extent = min(extent, _EXTENT_IN_DISTANCES * distance)
    density = DensityControl(schedule, extent, state, device)
    quality, check = None, LearningCheck(start, pictures, schedule.steps, device)
    options = {"rasterize_mode": start.rasterize_mode, "near_plane": near_plane_for(start.means)}

    for step in range(first, schedule.steps):
        epoch, turn = divmod(step, len(pictures))
        picture = sources[np.random.default_rng([schedule.seed, epoch]).permutation(len(pictures))[turn]]
        camera, photo, valid = _target(picture, schedule.size_at(step), device)
        splats = model.splats(with_harmonics=False)
        sh, degree = model.harmonics(None if schedule.fine_tuning else schedule.sh_degree(step))
        color, variance, meta = _render(
            splats, sh, degree, camera, schedule, options, (schedule.seed << 32) + step
        )
        render = color if valid is None else torch.where(valid, color, photo)

        density.watch(model, step, meta)
        loss = photometric_loss(render, photo)
        (loss if variance is None else loss + noise_loss(variance, render, photo)).backward()
        model.descend(rates := schedule.rates(step, extent))
        if schedule.narrowing:  # a steady pull, which the photos can overcome where they need a wide Gaussian
            is_too_wide = too_wide(splats, camera, meta["radii"][0, :, 0] > 0, distance)
            model.narrow(schedule.narrowing * rates["scales"] * is_too_wide)
        density.refine(model, step, meta)
        if len(model) == 0:
            raise InputError(
                "Training removed every Gaussian: the photos are blank, or do not fit their poses."
            )

        if step + 1 == check.step and not schedule.fine_tuning:
            with torch.no_grad():
                check.require_progress(model.splats())
        checkpoint.save_if_due(step + 1, lambda: model.state() | density.state())
        if step % _REPORT_EVERY == 0 or step + 1 == schedule.steps:
            latest = float(psnr(render.detach(), photo))
            quality = latest if quality is None else 0.9 * quality + 0.1 * latest
            progress(
                "Training", (step + 1) / schedule.steps, f"PSNR {quality:.1f} dB, {len(model):,} Gaussians"
            )

    for parameter in model.parameters.values():
        parameter.requires_grad_(False)
    fitted = model.splats().to("cpu")
    means, quats, scales, opacities = fitted.geometry
    return replace(start, means=means, quats=quats, scales=scales, opacities=opacities, sh=fitted.sh)


def _render(
    splats: Splats,
    sh: Tensor | tuple[Tensor, Tensor],
    degree: int,
    camera: Camera,
    schedule: Schedule,
    options: dict[str, Any],
    seed: int,
) -> tuple[Tensor, Tensor | None, dict[str, Any]]:
    """Returns the image [H,W,3], its mean sampling variance (None without the noise penalty) and gsplat's `meta`."""
    view, spp = camera.arguments(splats.means.device), schedule.spp
    options = options | {"spp": spp, "seed": seed, "depth": schedule.depth, "resolve": schedule.resolve}
    if spp is None or schedule.resolve or not schedule.noise_penalty:
        image, _, meta = rasterization(*splats.geometry, sh, *view, sh_degree=degree, **options)
        return image.squeeze(0), None, meta
    rgb = view_colors(splats.means, sh, degree, view[0][0])
    rows = torch.cat([rgb, rgb.square().mean(1, keepdim=True)], dim=1)
    image, _, meta = rasterization(*splats.geometry, rows, *view, **options)
    color, squares = image[0].split(3, dim=2)
    # This variance estimate is biased low, and is zero at 1 SPP. Its gradient is still correct, because the backward
    # pass draws new samples.
    return color, (squares.mean() - color.square().mean()) / spp, meta


def _target(picture: Picture, scale: float, device: torch.device) -> tuple[Camera, Tensor, Tensor | None]:
    """Returns the camera, the photo [H,W,3] and its validity mask [H,W,1], downscaled by the factor `scale`."""
    camera, pixels, valid = picture
    side = max(camera.width, camera.height)
    camera = camera.reduced(max(_SMALLEST_COARSE_SIDE, round(scale * side)))

    def sized(image: Tensor) -> Tensor:
        image = image.to(device, non_blocking=True)
        if image.shape[:2] == (camera.height, camera.width):
            return image
        return interpolate(image.permute(2, 0, 1)[None].float(), (camera.height, camera.width), mode="area")[
            0
        ].permute(1, 2, 0)

    return camera, sized(pixels) / 255, None if valid is None else sized(valid[..., None]) == 1
