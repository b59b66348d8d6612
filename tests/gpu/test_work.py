"""How many operations, and how much memory, a training step and a query ask of a GPU."""

import sys
from dataclasses import replace

import pytest
import torch

import langsplat_st as ls
from benchmarks import gpu_check
from langsplat_st.capture.photos import Picture
from langsplat_st.support.progress import silent
from langsplat_st.training import fitting, memory
from langsplat_st.training.checkpoint import Checkpoint
from langsplat_st.training.schedule import Schedule, default_schedule
from tests import toy
from tests.emulator.counting import Work
from tests.emulator.gpu import CUDA


@pytest.fixture
def train(pretend_gpu, emulator, tmp_path, monkeypatch):
    """Trains with all harmonics, and densifies at step 100. Returns the work, and the number of Gaussians."""
    monkeypatch.setattr(Schedule, "sh_degree", lambda self, step: 3)
    monkeypatch.setattr(Schedule, "refine_steps", range(100, 15_000, 100))
    monkeypatch.setattr(fitting.LearningCheck, "require_progress", lambda *_: None)

    def run(steps, copies=1, side=32, first=0):
        splats, camera = (
            toy.splats().picked(torch.arange(432).repeat(copies)),
            toy.cameras()["view_2"].scaled_to(side),
        )
        start = replace(splats, sh=torch.nn.functional.pad(splats.sh[:, :1], (0, 0, 0, 15)))
        pixels = torch.randint(
            256, (camera.height, camera.width, 3), generator=torch.Generator().manual_seed(0)
        )
        monkeypatch.setattr(Checkpoint, "load", lambda self: (first, {}))
        emulator.restart(), pretend_gpu.waits.clear()
        with Work() as work:
            schedule = default_schedule(CUDA, steps=first + steps)
            fitted = fitting.fit(
                start,
                [Picture(camera, pixels.byte())],
                schedule,
                CUDA,
                Checkpoint(tmp_path / "a", ""),
                silent,
            )
        work.operations += emulator.launched
        return work, len(fitted)

    return run


def test_a_training_step_takes_under_60_operations_and_does_not_wait(train, pretend_gpu):
    few, waits = train(2)[0], len(pretend_gpu.waits)
    assert (train(7)[0].operations - few.operations).total() <= 5 * 60
    assert len(pretend_gpu.waits) == waits


def test_training_takes_no_more_memory_than_is_set_aside_for_it(train, monkeypatch):
    """In the worst case: every Gaussian is split, and the step after that has the most."""
    monkeypatch.setattr("langsplat_st.training.density.DensityControl._note", grow_all)
    (small, few), (large, many) = train(3, first=99), train(3, copies=9, first=99)
    assert many == 2 * 9 * 432
    assert 1.25 * (large.peak_bytes - small.peak_bytes) / (many - few) <= memory.BYTES_PER_GAUSSIAN
    wide = train(3, side=128, first=99)[0]
    assert 1.25 * (wide.peak_bytes - small.peak_bytes) / (128 * 96 - 32 * 24) <= memory.BYTES_PER_PIXEL


def grow_all(control, meta):
    control._state |= {
        "grad2d": meta["depths"][0].detach() * 0 + 1e6,
        "count": meta["depths"][0].detach() * 0 + 1,
    }


def test_a_4_gb_card_gets_a_cap_that_fits_but_a_chosen_cap_is_kept(pretend_gpu, monkeypatch):
    pictures, schedule = [Picture(toy.cameras()["view_0"].resized(1600, 1200), None)], default_schedule(CUDA)
    assert memory.fitted_to_memory(schedule, pictures, CUDA).max_gaussians == 3_000_000
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (3 * 2**30, 4 * 2**30))
    assert (
        1e6
        < memory.fitted_to_memory(schedule, pictures, CUDA).max_gaussians
        < 2.5 * 2**30 / memory.BYTES_PER_GAUSSIAN
    )
    assert (
        memory.fitted_to_memory(default_schedule(CUDA, max_gaussians=2**22), pictures, CUDA).max_gaussians
        == 2**22
    )
    assert memory.fitted_to_memory(schedule, pictures, CUDA, resumed=1_600_000).max_gaussians == 1_600_000
    with pytest.raises(ls.SetupError, match="Close what else"):
        memory.fitted_to_memory(schedule, pictures, CUDA, resumed=3_000_000)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (2**29, 4 * 2**30))
    with pytest.raises(ls.SetupError, match="only 512 MB free"):
        memory.fitted_to_memory(schedule, pictures, CUDA)


def test_photos_stay_on_the_card_while_it_has_room(pretend_gpu, monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (12_500, 12_500))
    pictures = [Picture(None, torch.zeros(1000, dtype=torch.uint8))] * 4
    assert [picture.pixels.is_cuda for picture in memory.kept_on(CUDA, pictures)] == [
        True,
        True,
        False,
        False,
    ]


def test_a_query_takes_a_few_dozen_operations(pretend_gpu, built, emulator):
    scene = ls.Scene.open(built, "cuda")
    scene.query("red"), scene.encoder.vector("blue"), emulator.restart()
    with Work() as work:
        assert scene.query("blue").found
    assert (work.operations + emulator.launched).total() <= 72


def test_gpu_check_goes_on_after_a_step_that_fails_or_hangs(capfd):
    def step(code):
        return gpu_check.Step(code, 1, [sys.executable, "-c", code])

    steps = [
        step("exit(1)"),
        step("import time; time.sleep(99)"),
        gpu_check.Step("a", 1, "it is absent"),
        step("pass"),
    ]
    assert not gpu_check.run(steps, 4)
    summary = capfd.readouterr().out.partition("Summary\n")[2].splitlines()
    assert [line.partition(": ")[2].partition(" in ")[0] for line in summary] == [
        "FAILED",
        "FAILED to finish",
        "left out, because it is absent",
        "passed",
    ]
