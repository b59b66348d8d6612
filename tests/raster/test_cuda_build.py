"""Compiling and launching the CUDA kernels, as far as that can be checked without a GPU."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from langsplat_st.raster.cuda import compiler
from langsplat_st.support.devices import TRUST
from langsplat_st.support.errors import SetupError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="NVRTC is for Linux")

FILES = compiler.FILES
NVRTC_12_8 = [50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 101, 120]


@pytest.mark.parametrize("architecture", [75, 80, 86, 87, 89, 90, 120])
def test_the_kernels_compile_and_spill_no_register(architecture, emulator):
    with ThreadPoolExecutor() as pool:
        compiled = list(pool.map(lambda file: compiler.compile_file(file, f"sm_{architecture}"), FILES))
    registers = {}
    for file, (code, log) in zip(FILES, compiled, strict=True):
        assert code.startswith(b"\x7fELF")
        assert set(re.findall(r"(\d+) bytes (?:spill|stack frame)", log)) == {"0"}
        for kernel, count in re.findall(r"entry function '(\w+)'.*?Used (\d+) registers", log, re.S):
            assert emulator.library.signature(f"{file}.{kernel}".encode()), f"the emulator lacks {kernel}"
            registers[kernel] = int(count)
    # With more, fewer than four blocks fit on a multiprocessor.
    assert max(registers[kernel] for kernel in ("winners_center_1", "blend_4", "gather_4")) <= 64


@pytest.mark.parametrize(
    ("architecture", "target"),
    [(89, "sm_89"), (103, "sm_100"), (121, "sm_120"), (110, "compute_100"), (135, "compute_120")],
)
def test_a_gpu_newer_than_nvrtc_gets_code_that_it_can_run(architecture, target):
    assert compiler.target_for(architecture, NVRTC_12_8) == target


def test_the_kernels_compile_for_a_gtx_10xx():
    with ThreadPoolExecutor() as pool:
        assert all(pool.map(lambda file: compiler.compile_file(file, "sm_61").code, FILES))


def test_a_compiler_error_is_passed_on():
    with pytest.raises(SetupError, match="could not compile for sm_1.*architecture"):
        compiler.compile_file("gather", "sm_1")


LAUNCH = """
import sys
from types import SimpleNamespace as Fake
import torch
from langsplat_st.raster import backends, twin
from tests.emulator import STREAM
from tests.raster.scenes import assert_same_winners, random_case

torch.cuda.get_device_properties = lambda index: Fake(major=int(sys.argv[1]), minor=6)
torch.cuda.device_count = lambda: 1
torch.cuda.current_stream = lambda index: Fake(cuda_stream=STREAM)
stages = backends.stages_for(torch.device("cuda", 0))
backends.stages_for = lambda device: stages
case = random_case()
assert_same_winners(case.ids(spp=5, seed=2**64 - 3)[0], twin.winners(*case.exact(), 5, 2**64 - 3))
print("same")
"""


@pytest.mark.skipif(torch.cuda.is_available(), reason="the real driver is tested instead")
@pytest.mark.parametrize("major", ["8", "99"], ids=["machine code", "PTX"])
def test_the_launcher_works_through_the_real_bindings_with_the_emulator_as_driver(emulator, major, tmp_path):
    environment = os.environ | {
        "LD_LIBRARY_PATH": str(emulator.path.parent),
        "XDG_CACHE_HOME": str(tmp_path),
        TRUST: "1",
    }
    assert (
        subprocess.check_output([sys.executable, "-c", LAUNCH, major], env=environment, text=True) == "same\n"
    )
