"""Whether a GPU gives the CPU's results. It is tried once, and the verdict is kept in the user's cache.

The trial, raster/cuda/trial.py, runs in another process, because a faulty kernel spoils CUDA for the rest of its own.
"""

import hashlib
import json
import logging
import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from functools import cache
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from langsplat_st.support import cached_files

log = logging.getLogger(__name__)

Verdict = dict[str, Any]
"""The `setup`, a list of `checks`, and a `problem`, which is None if the GPU passed."""

SECONDS = 180  # a trial takes a small part of this, unless a kernel never ends
_PACKAGE = Path(__file__).parents[1]
# These say nothing about the kernels, so the next process tries again.
_PASSING_ERRORS = (
    "out of memory",
    "out_of_memory",
    "busy or unavailable",
    "device_unavailable",
    "allocate memory",
    "new thread",
)
_STOPPED_FROM_OUTSIDE = (-signal.SIGINT, -signal.SIGTERM, -signal.SIGKILL)


@cache
def verdict_on(index: int) -> Verdict:
    """The kept verdict on this card, driver and package. If there is none, it waits for a trial."""
    path = _path(index)
    with ExitStack() as stack:
        if cached_files.read(path) is None:
            with suppress(OSError):  # the cache may be read-only
                path.parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(path.with_suffix(".lock"), timeout=2 * SECONDS))
        if kept := cached_files.read(path):
            return json.loads(kept)
        log.info("Checking that cuda:%d gives the CPU's results. This is done once.", index)
        return new_verdict(index)


def new_verdict(index: int) -> Verdict:
    """Runs the trial, and keeps its verdict in place of any earlier one."""
    command = [
        sys.executable,
        "-P",
        "-c",
        "from langsplat_st.raster.cuda.trial import main; main()",
        str(index),
    ]
    torch.cuda.empty_cache()  # leaves room for the other process
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    try:
        run = subprocess.run(command, env=environment, capture_output=True, timeout=SECONDS, check=False)
        status, lines, errors = run.returncode, run.stdout, run.stderr.decode(errors="replace")
    except subprocess.TimeoutExpired as stopped:
        status, lines, errors = 1, stopped.stdout or b"", f"It was stopped after {SECONDS} s."
    # Each check prints a line as it starts, and another as it ends.
    reports = [json.loads(line) for line in lines.splitlines() if line.startswith(b'{"name"')]
    checks = [report for report in reports if "passed" in report]
    problem = None
    if wrong := [check["name"] for check in checks if not check["passed"]]:
        problem = f'it differs from the CPU in {len(wrong)} of {len(checks)} checks, such as "{wrong[0]}"'
    elif status or not checks:
        last = (
            [line for line in errors.splitlines() if "Error" in line]
            or errors.splitlines()
            or [f"Its status was {status}."]
        )
        problem = f'its trial failed at "{reports[-1]["name"] if reports else "starting"}" ({last[-1].strip()[:300]})'
    verdict = {"setup": setup_of(index), "problem": problem, "checks": checks}
    is_in_a_kernel = len(reports) > 1 or "NVRTC could not compile" in errors
    is_passing = status in _STOPPED_FROM_OUTSIDE or any(words in errors.lower() for words in _PASSING_ERRORS)
    if wrong or not problem or (is_in_a_kernel and not is_passing):
        cached_files.write(_path(index), json.dumps(verdict).encode())
    return verdict


def setup_of(index: int) -> dict[str, str]:
    """What a verdict depends on. It names nothing private, so that it can go in a bug report."""
    card, module = torch.cuda.get_device_properties(index), Path("/proc/driver/nvidia/version")
    cuda = import_module("cuda.bindings.driver").cuDriverGetVersion()[-1] or 0
    driver = re.search(r"\d+\.[\d.]+", module.read_text() if module.is_file() else "")
    kernels = [*_PACKAGE.glob("raster/kernels/*.h"), *_PACKAGE.glob("raster/kernels/cuda/*")]
    return {
        "card": f"{card.name}, sm_{card.major}{card.minor}, {card.total_memory / 2**30:.0f} GB",
        "driver": f"{driver[0] if driver else ''} for CUDA {cuda // 1000}.{cuda % 1000 // 10}".strip(),
        "nvrtc": ".".join(map(str, import_module("cuda.bindings.nvrtc").nvrtcVersion()[1:])),
        "torch": str(torch.__version__),
        "package": next(
            (found.version for found in metadata.distributions(name="langsplat-st")), "not installed"
        ),
        "kernels": hashlib.sha256(b"".join(file.read_bytes() for file in sorted(kernels))).hexdigest()[:12],
    }


def _path(index: int) -> Path:
    return cached_files.path_for("gpus", str(torch.cuda.get_device_properties(index).uuid), setup_of(index))
