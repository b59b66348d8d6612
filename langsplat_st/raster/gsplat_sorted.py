"""Sorted rendering on CUDA, which is gsplat's."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache
from importlib import import_module
from typing import Any

from torch import Tensor

from langsplat_st.errors import SetupError


@cache
def why_unavailable() -> str | None:
    """Why gsplat cannot render here, or None if it can. The first call may compile it, for minutes."""
    if (
        shutil.which("ninja") is None
    ):  # pip puts it beside Python, which is not on the PATH of an inactive venv
        os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
    try:
        with redirect_stdout(sys.stderr):  # gsplat reports its progress on standard output
            backend = import_module("gsplat.cuda._backend")
    except (ImportError, OSError, RuntimeError, ValueError) as error:
        return f"gsplat could not compile or load its CUDA kernels ({str(error).strip()[-400:]})"
    if backend._C is None:
        return "gsplat cannot compile its CUDA kernels, because it found no CUDA toolkit (nvcc)"
    return None


def load() -> Callable[..., tuple[Tensor, Tensor, dict[str, Any]]]:
    """`gsplat.rasterization`, once it is known to work."""
    if reason := why_unavailable():
        raise SetupError(
            f"Sorted rendering on CUDA needs gsplat, and {reason}. Install the CUDA toolkit that matches "
            "torch, render stochastically (spp=N), or move the tensors to the CPU."
        )
    return import_module("gsplat").rasterization
