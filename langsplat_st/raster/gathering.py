"""Reads per-Gaussian values through a buffer of ids."""

from torch import Tensor

from langsplat_st.raster import backends, checks, differentiable
from langsplat_st.support.errors import InputError


def gather(ids: Tensor, rows: Tensor) -> Tensor:
    """The mean over samples of the winners' rows. A sample with no winner counts as zero.

    An id of N or more is an error on a CPU. On a GPU it makes its pixel NaN, since checking for it would mean
    waiting for the GPU.

    Args:
        ids: [S,H,W] or [C,S,H,W], from `visibility`.
        rows: [N,D], on the same device. Gradients reach them.

    Returns:
        float32 [H,W,D] or [C,H,W,D].
    """
    rows = checks.tensor("rows", rows, None, ("N", "D"))
    if ids.ndim not in (3, 4) or ids.is_floating_point():
        raise InputError(f"`ids` must be integers [S,H,W] or [C,S,H,W], not {ids.dtype} {list(ids.shape)}.")
    if ids.device != rows.device or (ids.is_cpu and ids.numel() and ids.max() >= len(rows)):
        raise InputError(f"`ids` must be on the device of `rows`, and less than its {len(rows)} rows.")
    checks.supported("rows", rows.device)
    checks.fits_in_memory((*ids.shape[:-3], *ids.shape[-2:], rows.shape[1]), rows.device)
    return differentiable.gather(backends.stages_for(rows.device), ids.int().contiguous(), rows)
