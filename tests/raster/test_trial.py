"""A GPU is tried against the CPU before it is trusted, and its kernels are compiled once."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from langsplat_st.raster.cuda import compiler, trial
from langsplat_st.support import devices
from tests.emulator import ON_GPU, Emulator

ROOT = Path(__file__).parents[2]
EMULATED = pytest.mark.skipif(
    sys.platform != "linux" or torch.cuda.is_available(), reason="the emulator stands in for the driver"
)
USER = """
import langsplat_st as ls
from tests import toy
from tests.raster.scenes import assert_same_picture

splats, camera = toy.splats(), toy.cameras()["view_1"]
renderer = ls.Renderer(splats, "auto")
assert_same_picture(*(each.color(camera, 1, resolve=True).cpu() for each in (renderer, ls.Renderer(splats, "cpu"))))
print(renderer.device)
on_gpu = *splats.to("cuda").geometry, *camera.arguments("cuda")
for use in (lambda: ls.Renderer(splats, "cuda"), lambda: ls.visibility(*on_gpu)):
    try:
        use()
    except ls.SetupError as error:
        print(error)
"""


@pytest.fixture
def machine(built_emulator, tmp_path):
    """Runs Python with a pretend GPU and a cache of its own. Gives its output, its notes, and what it compiled."""

    def run(*arguments, emulator=built_emulator, **more):
        compiled = Path(more.pop("log", tmp_path / "compiled"))
        compiled.write_text("")
        environment = {
            "PYTHONPATH": os.pathsep.join(map(str, (ROOT / "tests/emulator/site", ROOT))),
            "LD_LIBRARY_PATH": str(emulator.path.parent),
            "XDG_CACHE_HOME": str(tmp_path / "cache"),
            "COMPILED": str(compiled),
        }
        done = subprocess.run(
            [sys.executable, *arguments], env=os.environ | environment | more, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout, done.stderr, compiled.read_text().split()

    return run


def test_the_trial_runs_every_kernel_and_the_emulator_passes_it(pretend_gpu, emulator, monkeypatch):
    for name, value in {"WIDTH": 45, "HEIGHT": 27, "COUNT": 1500}.items():
        monkeypatch.setattr(trial, name, value)
    outcomes = [trial.outcome(check, torch.device("cuda", 0)) for check in trial.checks()]
    # The emulator rounds nearly as the CPU does, so it is held to much less than a GPU is.
    assert [outcome for outcome in outcomes if not (outcome["passed"] and outcome["difference"] < 3e-4)] == []
    assert len(emulator.launched) == emulator.library.kernel_count()


@EMULATED
def test_two_first_users_share_one_trial_and_later_ones_compile_nothing(machine, tmp_path):
    with ThreadPoolExecutor() as pool:
        first = list(pool.map(lambda name: machine("-c", USER, log=tmp_path / name), "ab"))
    assert [out for out, _, _ in first] == ["cuda:0\n"] * 2
    assert sorted(first[0][2] + first[1][2]) == compiler.FILES
    # A second trial would crash at this kernel, which the user's program does not launch.
    assert machine("-c", USER, CRASH="sorted.blend_4") == ("cuda:0\n", "", [])
    for file in (tmp_path / "cache/langsplat_st/kernels").iterdir():
        file.write_bytes(file.read_bytes()[:-9])
    out, _, compiled = machine("-c", USER)
    assert out == "cuda:0\n" and "resolved" in compiled

    out, notes, _ = machine("-c", USER, CRASH="sorted.blend_4", DRIVER="13000")
    assert (
        out.startswith("cpu\n")
        and 'Using the CPU. cuda:0 (Pretend GPU) cannot be used: its trial failed at "sorted, colour' in notes
    )


@EMULATED
def test_with_a_broken_kernel_auto_takes_the_cpu_and_cuda_refuses(machine, tmp_path):
    source = shutil.copytree(compiler.KERNELS, tmp_path / "kernels") / "cuda/resolved.cu"
    right = source.read_text()
    source.write_text(right.replace("light *= (1.0f - own) * (1.0f - other);", "light *= 1.0f - own;"))
    assert source.read_text() != right
    out, notes, _ = machine("-c", USER, emulator=Emulator(tmp_path, tmp_path / "kernels"))
    device, *refusals = out.splitlines()
    assert device == "cpu" and len(refusals) == 2
    assert all(
        "differs from the CPU in 2 of" in words and "1 SPP resolved, center" in words
        for words in (notes, *refusals)
    )
    assert machine("-c", USER)[0] == out  # the verdict is remembered, until `info` tries again

    report = machine("-m", "langsplat_st", "info", "--device", "cuda")[0]
    assert (
        report.startswith("cuda:0 can be used.") and "for CUDA 12.8" in report and str(tmp_path) not in report
    )
    assert report.count("| passed |") == len(list(trial.checks()))
    assert machine("-c", USER)[0] == "cuda:0\n"


@pytest.mark.parametrize(
    ("steps", "errors", "is_kept"),
    [
        (["compiling", "sorted"], "SetupError: illegal address", True),
        (["compiling", "sorted"], "RuntimeError: CUDA out of memory", False),
        (["compiling"], "SetupError: NVRTC could not compile", True),
        (["compiling"], "RuntimeError: CUDA unknown error", False),
    ],
)
def test_only_a_fault_of_the_kernels_is_remembered(monkeypatch, tmp_path, steps, errors, is_kept):
    from langsplat_st.support import gpu_verdicts

    lines = "\n".join(json.dumps({"name": name}) for name in steps).encode()
    monkeypatch.setattr(gpu_verdicts, "setup_of", lambda index: {})
    monkeypatch.setattr(gpu_verdicts, "_path", lambda index: tmp_path / "verdict")
    monkeypatch.setattr(
        subprocess, "run", lambda *_, **__: subprocess.CompletedProcess([], 1, lines, errors.encode())
    )
    assert errors in gpu_verdicts.new_verdict(0)["problem"]
    assert (tmp_path / "verdict").exists() == is_kept


def test_info_on_a_gpu_that_is_not_there_reports_and_fails(command):
    result = command("info", "--device", "cuda:99", "--json")
    assert result.status == 1 and "torch sees" in json.loads(result.out)["problem"]


@pytest.mark.parametrize("device", [ON_GPU])
def test_a_real_gpu_passes(device):
    outcomes = [trial.outcome(check, devices.resolve(device)) for check in trial.checks()]
    assert [outcome for outcome in outcomes if not outcome["passed"]] == []
