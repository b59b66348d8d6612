"""Reads per-Gaussian values through a buffer of ids."""

from torch import Tensor

from langsplat_st.raster import backends, checks, differentiable
from langsplat_st.support.errors import InputError


def gather(ids: Tensor, rows: Tensor) -> Tensor:
    """Renders per-Gaussian values through the ids from `visibility`, without rasterizing again.

    Each pixel is the mean, over its samples, of the row of the Gaussian that the sample sees. A sample that sees no
    Gaussian counts as zero.

    An id of N or more raises an error on a CPU. On a GPU it makes its pixel NaN, because checking the ids would mean
    waiting for the GPU.

    Args:
        ids: Integers [S,H,W] or [C,S,H,W], with -1 for no Gaussian.
        rows: [N,D], the values of each Gaussian, on the same device as `ids`. They receive gradients.

    Returns:
        The image, float32 [H,W,D] or [C,H,W,D].
    """
    rows = checks.tensor("rows", rows, None, ("N", "D"))
    if ids.ndim not in (3, 4) or ids.is_floating_point():
        raise InputError(f"`ids` must be integers [S,H,W] or [C,S,H,W], not {ids.dtype} {list(ids.shape)}.")
    if ids.device != rows.device or (ids.is_cpu and ids.numel() and ids.max() >= len(rows)):
        raise InputError(f"`ids` must be on the device of `rows`, and less than its {len(rows)} rows.")
    checks.supported("rows", rows.device)
    checks.fits_in_memory((*ids.shape[:-3], *ids.shape[-2:], rows.shape[1]), rows.device)
    return differentiable.gather(backends.stages_for(rows.device), ids.int().contiguous(), rows)
