"""What `make gpu-check` runs, in a Python that can import only torch, numpy and pytest."""

import re
import subprocess
import sys
from pathlib import Path

import langsplat_st as ls
from tests.bare_machine import what_is_missing

BARE = """
import sys
from importlib.abc import MetaPathFinder

class Bare(MetaPathFinder):
    allowed = {"torch", "numpy", "pytest", "langsplat_st", "tests", "benchmarks", *sys.stdlib_module_names}

    def find_spec(self, name, path, target=None):
        frame = sys._getframe(1)
        while frame.f_globals["__name__"].startswith(("importlib", "_frozen_importlib")):
            frame = frame.f_back
        is_ours = frame.f_globals["__name__"].startswith(("langsplat_st", "tests", "benchmarks"))
        if is_ours and (name.partition(".")[0] not in self.allowed or name.endswith("._cpu")):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)

sys.meta_path.insert(0, Bare())
import benchmarks.every_kernel, benchmarks.gpu_check, benchmarks.gpu_product, benchmarks.raster, pytest
sys.exit(pytest.main(sys.argv[1:]))
"""


def test_it_runs_what_it_can_and_lists_the_rest():
    some = "a_gpu_newer_than_nvrtc or (cpu and (harmonics_match_gsplat or only_gaussians_that_touch))"
    arguments = [
        "-p",
        "tests.bare_machine",
        "-p",
        "no:cacheprovider",
        "tests/raster",
        "tests/gpu",
        "-k",
        some,
    ]
    run = subprocess.run(
        [sys.executable, "-c", BARE, *arguments],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    left_out = run.stdout.partition(" left out ")[2]
    assert re.search(r"needs \w+:\n    all of tests/gpu/test_product.py", left_out)
    assert re.search(r"needs gsplat:\n    \S+::test_harmonics_match_gsplat \(5 cases\)", left_out)
    assert re.search(r"needs the compiled CPU kernels:\n    \S+::test_only_gaussians_that_touch", left_out)
    assert "all of tests/raster" not in left_out
    assert " 5 passed" in left_out or sys.platform != "linux"


def test_a_fault_of_our_own_is_not_taken_for_a_missing_library():
    assert what_is_missing(ModuleNotFoundError(name="scipy.sparse")) == "scipy"
    assert what_is_missing(ModuleNotFoundError(name="langsplat_st.gone")) is None
    assert what_is_missing(ls.SetupError("CUDA reported an error.")) is None
