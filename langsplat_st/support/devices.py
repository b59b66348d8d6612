"""Turns a device's name into a device that is known to work."""

import logging
import os
from importlib import import_module

import torch

from langsplat_st.support.errors import InputError, SetupError

log = logging.getLogger(__name__)

TRUST = "LANGSPLAT_ST_TRUST_GPU"  # if this variable is 1, a GPU is used without a trial
_MOST_INDEX = 127  # torch's limit


def resolve(name: str | torch.device) -> torch.device:
    """Returns the device named by "cpu", "cuda" or "cuda:N". "auto" is the first usable GPU, or else the CPU."""
    if name == "auto":
        return _first_usable()
    device = parsed(name)
    if device.type == "cuda":
        require_usable(device.index)
    return device


def parsed(name: str | torch.device) -> torch.device:
    kind, _, index = str(name).lower().partition(":")
    if kind == "cpu":
        return torch.device("cpu")
    if kind != "cuda" or not (index or "0").isdecimal() or int(index or 0) > _MOST_INDEX:
        raise InputError(f"The device must be auto, cpu, cuda or cuda:N, not {name!r}.")
    return torch.device("cuda", int(index or 0))


def architecture_of(index: int) -> int:
    """A GPU's compute capability as one number, such as 86 for 8.6."""
    properties = torch.cuda.get_device_properties(index)
    return 10 * properties.major + properties.minor


def require_usable(index: int) -> None:
    """Raises SetupError with the reason if the rasterizer cannot run on this GPU, or gives wrong results there."""
    if index >= torch.cuda.device_count():
        raise SetupError(
            f"There is no device cuda:{index}: torch sees {torch.cuda.device_count()} CUDA GPUs here."
        )
    if reason := why_it_cannot_start(index) or _why_not_trusted(index):
        raise SetupError(
            f"cuda:{index} ({torch.cuda.get_device_properties(index).name}) cannot be used: {reason}."
        )


def _why_not_trusted(index: int) -> str | None:
    if os.environ.get(TRUST) == "1":
        return None
    from langsplat_st.support.gpu_verdicts import (
        verdict_on,
    )  # it needs more libraries than the rasterizer does

    problem = verdict_on(index)["problem"]
    return (
        problem
        and f"{problem}. `langsplat-st info --device cuda:{index}` tries it again, and prints a report"
    )


def _first_usable() -> torch.device:
    problems = []
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        try:
            require_usable(index)
        except SetupError as error:
            problems.append(str(error))
        else:
            return torch.device("cuda", index)
    if problems:
        log.warning("Using the CPU. %s", " ".join(problems))
    return torch.device("cpu")


def why_it_cannot_start(index: int) -> str | None:
    if index >= torch.cuda.device_count():
        return f"torch sees {torch.cuda.device_count()} CUDA GPUs here"
    if torch.version.hip:
        return "the kernels are written for NVIDIA's CUDA, and this torch is built for AMD's ROCm"
    architecture, targets = architecture_of(index), torch.cuda.get_arch_list()
    if targets and not any(_runs_on(target, architecture) for target in targets):
        return (
            f"it is sm_{architecture}, and torch {torch.__version__} is built only for {', '.join(targets)}"
        )
    try:
        # The call loads the NVRTC library. It fails if the bindings are for another major version of CUDA.
        import_module("cuda.bindings.nvrtc").nvrtcVersion()
    except (ImportError, RuntimeError):
        major = (torch.version.cuda or "12").split(".")[0]
        return f"it needs NVRTC's bindings for CUDA {major}, from `pip install 'cuda-bindings=={major}.*'`"
    return None


def _runs_on(target: str, architecture: int) -> bool:
    """Whether code compiled for `target` runs on a GPU of this architecture.

    Machine code ("sm_86") also runs on later GPUs of the same major version. PTX ("compute_86") runs on all later GPUs.
    """
    kind, _, version = target.partition("_")
    least = int(version.rstrip("af"))
    return least <= architecture and (kind == "compute" or least // 10 == architecture // 10)
