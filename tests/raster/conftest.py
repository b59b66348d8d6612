"""Runs one set of tests on the CPU kernels, on the CUDA kernels emulated on the CPU, and on a GPU."""

import ctypes
import subprocess
from pathlib import Path

import pytest
import torch

from langsplat_st.raster import api, gsplat_sorted, nvrtc
from langsplat_st.raster.cuda import CudaStages

KERNELS = Path(api.__file__).parent / "kernels"
ON_GPU = pytest.param(
    "cuda", marks=[pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
)


@pytest.fixture(scope="session")
def emulator(tmp_path_factory):
    """The emulator as a shared library, under the name of the driver that it can stand in for."""
    library = tmp_path_factory.mktemp("emulator") / "libcuda.so.1"
    source = Path(__file__).with_name("emulator.cpp")
    subprocess.run(
        ["c++", "-std=c++17", "-O2", "-shared", "-fPIC", f"-I{KERNELS}", source, "-o", library], check=True
    )
    return library


@pytest.fixture(params=["cpu", "emulated", ON_GPU])
def device(request, monkeypatch):
    """Where to put tensors for each implementation of the stages."""
    if request.param != "emulated":
        return request.param
    library = ctypes.CDLL(str(request.getfixturevalue("emulator")))
    library.signature.restype = ctypes.c_char_p

    def launch(name, threads, parameters):
        assert "".join(p._type_ for p in parameters) == library.signature(name.encode()).decode()
        # Too few threads for the items, so that the kernels have to stride.
        library.launch(name.encode(), 3, 32, nvrtc.parameter_addresses(parameters))

    monkeypatch.setattr(api, "stages_for", lambda device: CudaStages(launch))
    return "cpu"


@pytest.fixture(params=["cpu", ON_GPU])
def sorting(request):
    """A device that can sort, and its tolerance. gsplat caps alpha at 0.999, and stops a step earlier."""
    if request.param == "cuda" and (reason := gsplat_sorted.why_unavailable()):
        pytest.skip(reason)
    return request.param, 2e-4 if request.param == "cpu" else 0.02


@pytest.fixture
def threads():
    """Sets torch's thread count, for this test only."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
