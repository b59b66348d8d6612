"""Describes the hardware that a measurement was taken on."""

import os
import platform
from functools import cache
from typing import Any

import cpuinfo
import torch


@cache
def describe(device: torch.device) -> dict[str, Any]:
    return {
        "system": platform.platform(),
        "processor": cpuinfo.get_cpu_info().get("brand_raw", platform.machine()),
        "cores": os.cpu_count(),
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
    }
