"""Reads per-Gaussian values through a buffer of ids."""

import torch
from torch import Tensor

from langsplat_st.errors import InputError
from langsplat_st.raster import checks, cpu
from langsplat_st.raster.memory import empty


def gather(ids: Tensor, rows: Tensor) -> Tensor:
    """The mean over samples of the winners' rows. A sample with no winner counts as zero.

    Args:
        ids: [S,H,W] or [C,S,H,W], from `visibility`.
        rows: [N,D], on the same device.

    Returns:
        float32 [H,W,D] or [C,H,W,D].
    """
    rows = checks.tensor("rows", rows, None, ("N", "D"))
    if ids.ndim not in (3, 4) or ids.is_floating_point():
        raise InputError(f"`ids` must be integers [S,H,W] or [C,S,H,W], not {ids.dtype} {list(ids.shape)}.")
    if ids.device != rows.device or (ids.numel() and ids.max() >= len(rows)):
        raise InputError(f"`ids` must be on the device of `rows`, and less than its {len(rows)} rows.")
    samples = ids.movedim(-3, -1)
    shape = (*samples.shape[:-1], rows.shape[1])
    checks.fits_in_memory(shape, rows.device)
    if rows.is_cpu and not (rows.requires_grad and torch.is_grad_enabled()):
        images, buffers = empty(shape, rows.device), ids.int().contiguous()
        for buffer, image in [(buffers, images)] if ids.ndim == 3 else zip(buffers, images, strict=True):
            cpu.gather(buffer, rows, image)
        return images
    # A bag for each pixel, holding only its hits: rows that no sample sees are never read.
    hit = samples >= 0
    sizes = hit.sum(-1, dtype=ids.dtype).flatten()
    starts = sizes.cumsum(0, dtype=ids.dtype) - sizes
    sums = torch.nn.functional.embedding_bag(samples[hit], rows, starts, mode="sum")
    return sums.view(shape).div_(samples.shape[-1])
