"""What can be checked of the CUDA path without a GPU, beyond the emulated runs of the other files."""

import os
import re
import subprocess
import sys

import pytest
import torch

from langsplat_st.errors import SetupError
from langsplat_st.raster import nvrtc

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="NVRTC is for Linux")


@pytest.mark.parametrize("architecture", [75, 80, 86, 87, 89, 90])
def test_the_kernels_compile_and_spill_no_register(architecture):
    cubin, log = nvrtc.compile_kernels(architecture)
    assert cubin.startswith(b"\x7fELF")
    assert b".text.scatter" in cubin
    assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}
    assert int(re.search(r"'scatter_center'.*?Used (\d+) registers", log, re.S)[1]) <= 64


def test_a_compiler_error_is_passed_on():
    with pytest.raises(SetupError, match="could not compile for sm_1.*architecture"):
        nvrtc.compile_kernels(1)


LAUNCH = """
from types import SimpleNamespace as Fake
import torch
from langsplat_st.raster import api, nvrtc, twin
from tests.raster.scenes import assert_same_winners, random_case

torch.cuda.get_device_properties = lambda index: Fake(major=8, minor=6, multi_processor_count=1)
torch.cuda.current_stream = lambda index: Fake(cuda_stream=0x57)
api.stages_for = lambda device: api.CudaStages(nvrtc.launcher(0))
case = random_case()
assert_same_winners(case.ids(spp=5, seed=3)[0], twin.winners(*case.exact(), 5, 3))
print("same")
"""


@pytest.mark.skipif(torch.cuda.is_available(), reason="the real driver is tested instead")
def test_the_launcher_works_through_the_real_bindings_with_the_emulator_as_driver(emulator):
    environment = os.environ | {"LD_LIBRARY_PATH": str(emulator.parent)}
    assert subprocess.check_output([sys.executable, "-c", LAUNCH], env=environment, text=True) == "same\n"
