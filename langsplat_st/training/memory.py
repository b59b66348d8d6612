"""Shares a GPU's memory between the photos and the Gaussians, so that a small card trains with the defaults."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import torch

from langsplat_st.capture.photos import Picture
from langsplat_st.support.errors import SetupError
from langsplat_st.training.schedule import Schedule

log = logging.getLogger(__name__)

# At the peak of a step that densifies, with a quarter more for the gaps that torch's allocator leaves.
BYTES_PER_GAUSSIAN = 1800
BYTES_PER_PIXEL = 160  # of the photo that is being fitted
_PHOTOS_SHARE = 0.2  # of the free memory
_RESERVE = 300 * 2**20  # for the kernels that CUDA has yet to load
_FEWEST_GAUSSIANS = 20_000


def free_bytes(device: torch.device) -> int:
    """It includes what torch holds for reuse."""
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + unused


def kept_on(device: torch.device, pictures: Sequence[Picture]) -> list[Picture]:
    """The pictures, with as many moved to a GPU as it has room for. The others are copied there at each use."""
    room, kept = _PHOTOS_SHARE * free_bytes(device) if device.type == "cuda" else 0, []
    for camera, pixels, valid in pictures:
        room -= pixels.nbytes + (0 if valid is None else valid.nbytes)
        if room > 0:
            pixels, valid = pixels.to(device), None if valid is None else valid.to(device)
        kept.append(Picture(camera, pixels, valid))
    return kept


def fitted_to_memory(
    schedule: Schedule, pictures: Sequence[Picture], device: torch.device, resumed: int = 0
) -> Schedule:
    """The schedule, with a lower cap on Gaussians if it has the default one and the GPU has no room for so many.

    It is never lower than the number in a `resumed` checkpoint, so a card that is busy for a while loses none of them.
    """
    if not schedule.fits_memory or schedule.fine_tuning:
        return schedule
    pixels, free = max(camera.width * camera.height for camera, _, _ in pictures), free_bytes(device)
    most = (free - _RESERVE - BYTES_PER_PIXEL * pixels) // BYTES_PER_GAUSSIAN
    if most < max(_FEWEST_GAUSSIANS, resumed / 1.25):
        raise SetupError(
            f"The GPU has only {free / 2**20:,.0f} MB free, which is too little to train. Close what else is using it, "
            'or give `device="cpu"`.'
        )
    if most < schedule.max_gaussians:
        log.info("The GPU's free memory allows up to %s Gaussians.", f"{most:,}")
    return replace(schedule, max_gaussians=max(resumed, min(most, schedule.max_gaussians)))
