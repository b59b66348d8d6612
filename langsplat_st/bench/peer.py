"""gsplat's sorted CUDA rasterizer. It is used only as a baseline, in benchmarks and tests."""

import os
import shutil
import sys
import sysconfig
from contextlib import redirect_stdout
from functools import cache
from importlib import import_module
from typing import Any

from torch import Tensor


@cache
def why_unavailable() -> str | None:
    """Why gsplat cannot render here, or None if it can. The first call may compile it, for minutes."""
    # pip puts ninja beside Python, which is not on the PATH of an inactive venv.
    if shutil.which("ninja") is None:
        os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
    try:
        with redirect_stdout(sys.stderr):  # gsplat reports its progress on standard output
            backend = import_module("gsplat.cuda._backend")
    except ModuleNotFoundError as error:
        return f"{error.name} is not installed"
    except (ImportError, OSError, RuntimeError, ValueError) as error:
        return f"gsplat could not compile or load its CUDA kernels ({str(error).strip()[-400:]})"
    if backend._C is None:
        return "gsplat cannot compile its CUDA kernels, because it found no CUDA toolkit (nvcc)"
    return None


def rasterization(*arguments: Any, **options: Any) -> tuple[Tensor, Tensor, dict[str, Any]]:
    """`gsplat.rasterization` with `packed=False`, which is our default and gsplat's faster setting for one camera."""
    return import_module("gsplat").rasterization(*arguments, packed=False, **options)
