"""Which device `auto` picks, and what it says of a GPU that cannot be used."""

import sys
from types import SimpleNamespace

import pytest
import torch

import langsplat_st as ls
from langsplat_st.support import devices

TORCH_2_9 = ["sm_70", "sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]


@pytest.fixture
def machine(monkeypatch):
    """Gives torch GPUs of some compute capabilities. Returns the warnings so far."""
    warnings = []
    monkeypatch.setenv(devices.TRUST, "1")
    monkeypatch.setattr(devices.log, "warning", lambda message, *values: warnings.append(message % values))
    monkeypatch.setitem(sys.modules, "cuda.bindings.nvrtc", SimpleNamespace(nvrtcVersion=lambda: None))

    def having(*architectures, targets=TORCH_2_9):
        cards = [SimpleNamespace(name="Card", major=a // 10, minor=a % 10) for a in architectures]
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(cards))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards))
        monkeypatch.setattr(torch.cuda, "get_device_properties", cards.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: targets)
        return warnings

    return having


@pytest.mark.parametrize(
    ("cards", "targets", "device"),
    [
        ((), TORCH_2_9, "cpu"),
        ((89,), TORCH_2_9, "cuda:0"),
        ((103,), TORCH_2_9, "cuda:0"),
        ((61, 121), TORCH_2_9, "cuda:1"),
        ((61,), ["sm_60", "sm_90a"], "cuda:0"),
        ((130,), ["sm_120", "compute_120"], "cuda:0"),
    ],
)
def test_auto_takes_the_first_gpu_that_works(machine, cards, targets, device):
    warnings = machine(*cards, targets=targets)
    assert devices.resolve("auto") == torch.device(device) and not warnings


@pytest.mark.parametrize(
    ("card", "cause"),
    [(61, "it is sm_61, and torch"), (130, "it is sm_130"), (90, "ROCm"), (86, "cuda-bindings==")],
)
def test_a_gpu_that_cannot_run_is_passed_over_with_its_reason(machine, monkeypatch, card, cause):
    warnings = machine(card)
    if cause == "ROCm":
        monkeypatch.setattr(torch.version, "hip", "6.4")
    if cause == "cuda-bindings==":
        monkeypatch.setitem(sys.modules, "cuda.bindings.nvrtc", None)
    assert devices.resolve("auto") == torch.device("cpu")
    assert len(warnings) == 1 and warnings[0].startswith("Using the CPU.") and cause in warnings[0]
    with pytest.raises(ls.SetupError, match=cause):
        devices.resolve("cuda")
