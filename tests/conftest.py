"""Shared fixtures: those that run the commands, and those that run CUDA code on the emulator or on a GPU."""

from contextlib import contextmanager

import pytest
import torch

from tests.commands import build, built, capture, command, fake_models
from tests.emulator import ON_GPU, Emulator
from tests.emulator.gpu import PretendGpu

__all__ = ["build", "built", "capture", "command", "fake_models"]


def pytest_collection_modifyitems(items):
    """The real models take the longest, so their file starts first and the other process takes the rest."""
    slow = {item.path for item in items if item.get_closest_marker("models")}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture(scope="session")
def built_emulator(tmp_path_factory):
    return Emulator(tmp_path_factory.mktemp("emulator"))


@pytest.fixture
def emulator(built_emulator):
    built_emulator.restart()
    return built_emulator


@pytest.fixture
def pretend_gpu(emulator, monkeypatch):
    if torch.cuda.is_available():
        pytest.skip("the real GPU is tested instead")
    with PretendGpu(emulator) as pretend:
        pretend.install(monkeypatch)
        yield pretend


@pytest.fixture(params=["pretend", ON_GPU])
def gpu(request):
    """Makes the device "cuda" work. Its value is a context manager, in which waiting for the GPU is an error."""
    pretend = request.getfixturevalue("pretend_gpu") if request.param == "pretend" else None

    @contextmanager
    def never_waiting():
        if pretend:
            pretend.waits.clear()
            yield
            assert pretend.waits == []
            return
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")

    return never_waiting
