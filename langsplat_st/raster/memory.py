"""Allocates large outputs."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


def empty(shape: Sequence[int], device: torch.device) -> Tensor:
    """float32. On a CPU it comes from numpy, which asks Linux for huge pages where torch does not.

    With small pages, the faults on a fresh feature map take several times as long as drawing it.
    """
    if device.type == "cpu":
        return torch.from_numpy(np.empty(shape, np.float32))
    return torch.empty(shape, dtype=torch.float32, device=device)
