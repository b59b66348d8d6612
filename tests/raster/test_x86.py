"""Both x86 builds of the CPU kernels, under QEMU, so that they are tested whatever processor this is."""

import math
import shutil
import subprocess
from pathlib import Path

import pytest
import torch

from langsplat_st.raster import twin
from langsplat_st.raster.cuda.compiler import KERNELS
from tests.raster.scenes import assert_same_picture, assert_same_winners, random_case, twins_weights

COMPILER, EMULATOR = "x86_64-linux-gnu-g++", "qemu-x86_64"
pytestmark = pytest.mark.skipif(
    not (shutil.which(COMPILER) and shutil.which(EMULATOR)), reason=f"needs {COMPILER} and {EMULATOR}"
)


# qemu64 has nothing newer than SSE3, so it also shows that the baseline build runs on an old processor.
@pytest.fixture(scope="module", params=[("qemu64", []), ("max", ["-mavx2", "-mfma"])], ids=["sse2", "avx2"])
def program(request, tmp_path_factory):
    processor, flags = request.param
    binary = tmp_path_factory.mktemp("x86") / "driver"
    sources = [Path(__file__).with_name("x86_driver.cpp")]
    sources += [path for path in KERNELS.glob("cpu/*.cpp") if path.name != "module.cpp"]
    options = ["-std=c++17", "-O2", "-Wall", "-Werror", "-pthread", f"-I{KERNELS}", *flags]
    subprocess.run([COMPILER, *options, *sources, "-o", binary], check=True)
    return [EMULATOR, "-L", "/usr/x86_64-linux-gnu", "-cpu", processor, binary]


@pytest.mark.parametrize("channels", [3, 27])
def test_the_build_matches_the_twin(program, channels):
    case, spp = random_case(count=157, channels=channels), 5
    clean = case.but(opacities=case.opacities * (torch.arange(157) > 2), means=case.means.clone())
    clean = clean.but(quats=case.quats.clone(), scales=case.scales.clone())
    case.means[0, 0], case.quats[1], case.scales[2, 1] = math.nan, 0, math.inf

    sizes = torch.tensor([157, channels, case.width, case.height, spp], dtype=torch.int32)
    scene = b"".join(t.numpy().tobytes() for t in (sizes, *vars(case).values()) if torch.is_tensor(t))
    output = torch.frombuffer(bytearray(subprocess.check_output(program, input=scene)), dtype=torch.float32)
    blended, sampled, ids, resolved = output.split(
        [n * case.width * case.height for n in (channels, channels, spp, channels)]
    )
    ids = ids.view(torch.int32).view(spp, case.height, case.width)

    expected = torch.einsum("nhw,nd->hwd", clean.weights(), case.colors.double())
    assert_same_picture(blended.view_as(expected), expected)
    assert_same_winners(ids, twin.winners(*clean.exact(), spp, 0))
    torch.testing.assert_close(sampled.view_as(expected), (case.colors[ids] * (ids[..., None] >= 0)).mean(0))
    weights = twins_weights(clean, ids[:1], "center")
    assert_same_picture(
        resolved.view_as(expected), torch.einsum("nhw,nd->hwd", weights, case.colors.double())
    )
