"""Allocates large outputs."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


def empty(shape: Sequence[int], device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    """An uninitialised float32 or int32 tensor.

    On a CPU it comes from numpy, which, unlike torch, asks Linux for huge pages.
    With small pages, the page faults on a new feature map take several times as long as rendering it.
    """
    if device.type == "cpu":
        return torch.from_numpy(np.empty(shape, np.float32)).view(dtype)
    return torch.empty(shape, dtype=dtype, device=device)
