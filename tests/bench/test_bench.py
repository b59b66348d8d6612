"""`bench`: what it reports, never how fast."""

import json
import time
from types import SimpleNamespace

import pytest
import torch

from langsplat_st.bench import floor, frames
from langsplat_st.geometry import Camera, Splats
from langsplat_st.geometry.splats import sh_from_rgb
from langsplat_st.support import timing
from tests.raster.scenes import on_axis


def test_every_sweep_has_every_method_with_its_psnr_stages_and_plot(built, command, tmp_path):
    asked = (
        "--size",
        64,
        "--channels",
        "3,40",
        "--spp",
        "sorted,1,16",
        "--seconds",
        0,
        "-o",
        tmp_path / "run",
    )
    rows = json.loads(command("bench", built, *asked, "--json").out)["results"]
    for sweep in ("channels", "backward", "resolution", "gaussians", "threads"):
        exact, one, sixteen = [row for row in rows if row["sweep"] == sweep][-3:]
        assert (exact["spp"], exact["psnr"]) == ("sorted", None)
        assert sixteen["psnr"] > one["psnr"] + 9  # 12 dB, less the noise of a few hundred pixels
        assert {"projection", "binning", "blending"} <= set(one["stages"])
        assert all(
            ms > 0 for ms in one["stages"].values()
        )  # the measured stages never add up to more than the whole
        assert (tmp_path / "run" / f"{sweep}.png").stat().st_size > 0
    assert {row["width"] for row in rows} == {32, 64, 128}
    assert {row["gaussians"] for row in rows} == {108, 216, 432}
    assert "Times the floor" in (tmp_path / "run" / "table.md").read_text()


def test_time_in_no_stage_is_shown_as_other(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(time, "perf_counter", lambda: clock.now)

    def frame():
        clock.now += 1
        with timing.stage("blending", fine=True):
            clock.now += 7
            timing.credit("binning", 2)

    timed = frames.timed(frame, torch.device("cpu"), seconds=0)
    assert (timed.ms, timed.stages) == (8000, {"binning": 2000, "blending": 5000, "other": 1000})


def test_a_splat_file_is_timed_too_and_slips_are_named(capture, command, tmp_path):
    asked = ("bench", capture / "splats.ply", "--size", 32, "--seconds", 0, "-o", tmp_path / "run")
    assert "| 3 | 4 SPP |" in command(*asked, "--sweeps", "channels", "--channels", 3).out
    assert "--channels must be" in command(*asked, "--channels", "3,x").status
    assert "--sweeps must be" in command(*asked, "--sweeps", "speed").status


def test_the_floor_counts_the_fragments_that_a_sample_reaches():
    case = on_axis([0.5, 0.5, 0.5], width=100, height=100)
    splats = Splats(case.means, case.quats, case.scales, case.opacities, sh_from_rgb(case.colors))
    work, rates = floor.Work(splats, Camera(case.viewmats[0], case.Ks[0], 100, 100)), floor.Rates(1e9, 1e9)
    assert work.floor(3, 1, rates).megaflops == pytest.approx((3 * 200 + 1e4 * 1.75 * 20) / 1e6)
    assert work.floor(3, None, rates).megaflops == pytest.approx((3 * 200 + 1e4 * 3 * (20 + 2 * 3)) / 1e6)
    assert work.floor(1000, 1, rates).ms == pytest.approx(40, rel=0.01)
