"""Chooses the stages for a device."""

import torch

from langsplat_st.raster.cpu import CpuStages
from langsplat_st.raster.cuda import driver
from langsplat_st.raster.cuda.stages import CudaStages
from langsplat_st.raster.stages import Stages


def stages_for(device: torch.device) -> Stages:
    """GPU stages are bound to torch's current stream, so keep them only for one call and its backward pass."""
    return CudaStages(driver.launcher(device.index)) if device.type == "cuda" else CpuStages()
