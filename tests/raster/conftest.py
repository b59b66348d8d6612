"""Runs one set of tests on the CPU kernels, on the CUDA kernels emulated on the CPU, and on a GPU."""

import pytest
import torch

from langsplat_st.raster import backends
from langsplat_st.raster.cuda.stages import CudaStages
from tests.emulator import ON_GPU


@pytest.fixture
def emulated(emulator, monkeypatch):
    """CPU tensors go through the CUDA stages. New ones start as NaN, so that reading them too soon shows."""
    monkeypatch.setattr(backends, "stages_for", lambda device: CudaStages(emulator.launch))
    torch.use_deterministic_algorithms(True)
    yield emulator
    torch.use_deterministic_algorithms(False)


@pytest.fixture(params=["cpu", "emulated", ON_GPU])
def device(request):
    """Where to put tensors for each implementation of the stages."""
    return _chosen(request)


@pytest.fixture(params=["emulated", ON_GPU])
def cuda(request):
    """The same, for the CUDA kernels alone."""
    return _chosen(request)


def _chosen(request):
    if request.param != "emulated":
        return request.param
    request.getfixturevalue("emulated")
    return "cpu"


@pytest.fixture
def threads():
    """Sets torch's thread count, for this test only."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
