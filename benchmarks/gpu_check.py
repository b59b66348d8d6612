"""`make gpu-check`: tests and times everything that runs on a GPU, in at most ten minutes.

Each step is a process with a time limit, so one that fails or hangs costs none of the others. What a step leaves of its
time goes to the next ones. It needs only torch, numpy and pytest, and each step says what it leaves out.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from langsplat_st.support import devices
from langsplat_st.support.errors import SetupError

SECONDS = 580
_FLAT, _VIEW = "splats/apartment.compressed.ply", "--eye 0 -3 0.8 --forward -0.6 -1 -0.12 --up 0 0 1"


class Step(NamedTuple):
    name: str
    share: float  # of the time
    command: list[str] | str  # or why it is left out


def steps() -> list[Step]:
    python, data = [sys.executable, "-m"], os.environ.get("LANGSPLAT_ST_DATA")
    view = [str(Path(data, _FLAT)), *_VIEW.split()] if data and Path(data, _FLAT).exists() else []
    tests = [*python, "pytest", "-p", "tests.bare_machine", "-r", "fE", "-m", "gpu"]
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    sanitizer = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)
    # Without torch's cache, each tensor is an allocation of its own, and so a stray access cannot land in another.
    watched = [
        "env",
        "PYTORCH_NO_CUDA_MEMORY_CACHING=1",
        str(sanitizer),
        "--error-exitcode=1",
        "--report-api-errors=no",
    ]
    return [
        Step(
            "The trial of a first use",
            1.2,
            [*python, "langsplat_st", "info", "--device", "cuda"] if find_spec("typer") else "it needs typer",
        ),
        Step("The kernels' tests", 1.8, [*tests, "tests/raster", "-k", "not _gsplat"]),
        Step("The kernels' times, beside gsplat's", 4.5, [*python, "benchmarks.gpu", *view]),
        Step("A query, a training and a build", 2, [*python, "benchmarks.gpu_product", *view]),
        *(
            Step(
                f"compute-sanitizer: {tool}",
                0.9,
                [*watched, f"--tool={tool}", *python, "benchmarks.every_kernel"]
                if sanitizer
                else "it is not installed",
            )
            for tool in ("memcheck", "racecheck")
        ),
        Step("The other tests", 2, [*tests, "tests/raster", "tests/gpu", "-k", "_gsplat or not raster"]),
        Step("`bench`", 0.6, [*python, "benchmarks.raster", "cuda"]),
    ]


def run(steps: list[Step], seconds: float) -> bool:
    """Returns whether all that ran passed."""
    deadline, outcomes = time.monotonic() + seconds, []
    for index, step in enumerate(steps):
        print(f"\n===== {step.name}", flush=True)
        if isinstance(step.command, str):
            outcomes.append(f"left out, because {step.command}")
            continue
        start = time.monotonic()
        limit = (
            (deadline - start)
            * step.share
            / sum(s.share for s in steps[index:] if not isinstance(s.command, str))
        )
        with subprocess.Popen(step.command, start_new_session=True) as process:
            try:
                outcome = "FAILED" if process.wait(limit) else "passed"
            except subprocess.TimeoutExpired:
                outcome = "FAILED to finish"
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
        outcomes.append(f"{outcome} in {time.monotonic() - start:.0f} s")
    print(
        "\n===== Summary",
        *(f"{step.name}: {outcome}" for step, outcome in zip(steps, outcomes, strict=True)),
        sep="\n",
    )
    return not any(outcome.startswith("FAILED") for outcome in outcomes)


def main() -> None:
    # A GPU that fails its trial is the one that most needs testing.
    os.environ |= {devices.TRUST: "1", "PYTHONUNBUFFERED": "1"}
    try:
        devices.resolve("cuda")
    except SetupError as error:
        sys.exit(str(error))
    sys.exit(not run(steps(), SECONDS))


if __name__ == "__main__":
    main()
