"""`train`, and `build` when it has to train or is given the wrong splats."""

import json
from dataclasses import replace

import pytest
import torch
from PIL import Image

import langsplat_st as ls
from langsplat_st.capture.capture import read_capture
from langsplat_st.training import checkpoint, fitting
from langsplat_st.training.run import split_views
from tests import toy


@pytest.fixture
def train(command, capture, tmp_path):
    def run(*more, output="out.ply"):
        result = command("train", capture, "-o", tmp_path / output, "--json", "--overwrite", *more)
        return json.loads(result.out) if result.status == 0 else result.status

    return run


def test_training_fits_unseen_views_in_the_captures_own_frame(train, tmp_path):
    before, after = (train("--steps", steps, "--test-every", 3) for steps in (1, 400))
    assert (
        after["scored_on"] == "test" and after["psnr"] > max(30, before["psnr"] + 5) and after["ssim"] > 0.95
    )
    splats = ls.load_splats(tmp_path / "out.ply")
    assert (len(splats), splats.sh_degree) == (after["gaussians"], 3) and len(splats) > 432
    assert torch.cdist(splats.means, toy.splats().means).amin(1).median() < 0.05
    assert [path.name for path in tmp_path.iterdir() if path.is_file()] == ["out.ply"]


def test_held_out_views_are_in_neither_part(capture):
    assert split_views(read_capture(capture), 2, {"view_2", "view_3"}) == (["view_1"], ["view_0", "view_4"])


def test_test_and_held_out_photos_do_not_touch_the_fit(train, capture, tmp_path):
    options = (
        "--steps",
        12,
        "--test-every",
        4,
        "--hold-out",
        toy.write_labels(tmp_path / "labels", "view_2"),
    )
    clean = train(*options, output="clean.ply")
    Image.new("RGB", (128, 96), "white").save(capture / "images/view_2.png")
    assert train(*options)["psnr"] == clean["psnr"]
    Image.new("RGB", (128, 96), "white").save(capture / "images/view_0.png")
    assert train(*options)["psnr"] < clean["psnr"]
    assert (tmp_path / "out.ply").read_bytes() == (tmp_path / "clean.ply").read_bytes()


def test_a_killed_run_resumes_to_the_same_file(train, tmp_path, monkeypatch, caplog):
    train("--steps", 260, output="unbroken.ply")
    steps, loss = [], fitting.photometric_loss

    def counting(render, photo):
        steps.append(None)
        if len(steps) in (60, 150):  # before and after the round of density control at step 100
            raise KeyboardInterrupt
        return loss(render, photo)

    monkeypatch.setattr(fitting, "photometric_loss", counting)
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    assert [isinstance(train("--steps", 260), dict) for _ in range(3)] == [False, False, True]
    assert len(steps) == 262
    assert (tmp_path / "out.ply").read_bytes() == (tmp_path / "unbroken.ply").read_bytes()


def test_a_view_with_nothing_in_it_does_not_stop_training(train, capture):
    posed = {f"{name}.png": camera for name, camera in toy.cameras().items()}
    posed["view_2.png"] = replace(posed["view_2.png"], viewmat=torch.diag(torch.tensor([-1.0, 1, -1, 1])))
    toy.write_colmap(capture / "sparse/0", posed)
    Image.new("RGB", (128, 96)).save(capture / "images/view_2.png")
    assert train("--steps", 220, "--test-every", 4)["psnr"] > 28


def test_fine_tuning_helps_at_its_spp_and_keeps_the_gaussians(train, capture, tmp_path):
    ls.save_splats(replace(toy.splats(), opacities=torch.full((432,), 0.3)), tmp_path / "faint.ply")
    before, after = (train("--init", tmp_path / "faint.ply", "--spp", 2, "--steps", n) for n in (1, 80))
    assert after["psnr"] > before["psnr"] + 2 and after["gaussians"] == 432


def test_the_noise_penalty_gives_a_quieter_picture_than_the_papers_recipe(train, capture, tmp_path):
    ls.save_splats(replace(toy.splats(), opacities=torch.full((432,), 0.3)), tmp_path / "faint.ply")
    options = ("--init", tmp_path / "faint.ply", "--spp", 1, "--steps", 80)
    assert train(*options)["psnr"] > train(*options, "--no-noise-penalty")["psnr"]


def test_build_trains_once_when_it_has_no_splats(command, capture, tmp_path, fake_models, monkeypatch):
    arguments = ("build", capture, "-o", tmp_path / "scene", "--steps", 60)
    assert command(*arguments).status == 0
    monkeypatch.setattr(fitting, "photometric_loss", None)
    assert command(*arguments, "--views", 2).status == 0
    scene = ls.Scene.open(tmp_path / "scene")
    toy.assert_on_square(scene.query("green", "view_1").view.peak, scene.cameras["view_1"], "green")


@pytest.mark.parametrize(
    "move",
    [
        lambda m: m * torch.tensor([1, -1, -1]),
        lambda m: m * torch.tensor([-1, -1, 1]),
        lambda m: m - m.mean(0),
        lambda m: m + 0.15,
    ],
    ids=["behind", "upside down", "centred", "shifted"],
)
def test_splats_in_another_frame_are_refused_before_any_work(build, train, capture, tmp_path, move):
    ls.save_splats(replace(toy.splats(), means=move(toy.splats().means)), capture / "splats.ply")
    assert "different coordinate frames" in build().status
    assert "different coordinate frames" in train("--init", capture / "splats.ply")
    assert not (tmp_path / "scene").exists()


def test_a_dimmer_cut_out_in_the_right_frame_is_accepted(build, capture):
    splats = toy.splats()
    splats.opacities[144:] = 0
    ls.save_splats(replace(splats, sh=splats.sh - 0.5), capture / "splats.ply")
    assert build().status == 0


def test_fine_tuning_in_plane_mode_improves_that_mode(command, capture, tmp_path):
    faded = toy.splats()
    faded.opacities.fill_(0.2)
    ls.save_splats(faded, tmp_path / "faded.ply")
    tune = (
        "train",
        capture,
        "--init",
        tmp_path / "faded.ply",
        "--depth",
        "plane",
        "-o",
        tmp_path / "tuned.ply",
    )
    before, after = (
        json.loads(command(*tune, "--overwrite", "--spp", 16, "--steps", n, "--json").out)["psnr"]
        for n in (1, 80)
    )
    assert after > before + 3
    assert "with --spp" in command(*tune).status


def test_a_run_resumes_under_a_lower_cap(train, monkeypatch):
    steps, loss = [], fitting.photometric_loss

    def counting(render, photo):
        steps.append(None)
        if len(steps) == 150:
            raise KeyboardInterrupt
        return loss(render, photo)

    monkeypatch.setattr(fitting, "photometric_loss", counting)
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    assert not isinstance(train("--steps", 260), dict)
    assert train("--steps", 260, "--max-gaussians", 440)["gaussians"] == 440 and len(steps) == 261


def test_training_through_resolved_samples_fits_the_photos(train):
    assert train("--steps", 220, "--test-every", 4, "--resolve")["psnr"] > 28
