"""The .splat format of antimatter15's viewer: 32 bytes per Gaussian, and no header."""

from pathlib import Path

import numpy as np
import torch

from langsplat_st.formats import limits
from langsplat_st.geometry.splats import Splats, sh_from_rgb
from langsplat_st.support.errors import InputError

_ROW = np.dtype([("mean", "<f4", 3), ("scale", "<f4", 3), ("rgba", "u1", 4), ("wxyz", "u1", 4)])


def read(path: Path) -> Splats:
    count, left_over = divmod(path.stat().st_size, _ROW.itemsize)
    if left_over:
        raise InputError(
            f"the file is cut off, or not a .splat: its size is not a multiple of {_ROW.itemsize} bytes"
        )
    limits.require_count(count)
    rows = np.fromfile(path, _ROW)
    means, scales, rgba, quats = (
        torch.from_numpy(rows[name].astype(np.float32)) for name in _ROW.names or ()
    )
    quats = (quats - 128) / 128
    # The format has no header, so unit-length quaternions are the only evidence that this is a .splat file.
    if ((quats.norm(dim=1) - 1).abs() > 0.1).float().mean() > 0.5:
        raise InputError("this is not a .splat file, for its rows do not hold rotations")
    return Splats(means, quats, scales, rgba[:, 3] / 255, sh_from_rgb(rgba[:, :3] / 255))
