"""Answers in 3D, and cutting them out, on made scenes whose true objects are known."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import langsplat_st as ls
from langsplat_st.fields import LatentField
from langsplat_st.geometry.directions import spread_over_sphere
from langsplat_st.geometry.splats import sh_from_rgb
from langsplat_st.scene import storage
from tests import toy

RED, GREEN, PLAIN = torch.eye(12)[[0, 1, 3]]
BALLS = torch.tensor([[-1.0, -0.35, 0], [0.6, -0.35, 0.3]])


@pytest.fixture
def table(tmp_path, command, fake_models):
    """Two red balls on a floor. Their cores have no feature, and two red floaters hang far off."""
    shell, steps = 0.3 * spread_over_sphere(500), torch.linspace(-2, 2, 50)
    parts = {
        "floor": (torch.cartesian_prod(steps, torch.zeros(1), steps), PLAIN),
        "shell 0": (BALLS[0] + shell, RED),
        "core 0": (BALLS[0] + 0.4 * shell[::10], 0 * RED),
        "shell 1": (BALLS[1] + shell, RED),
        "core 1": (BALLS[1] + 0.4 * shell[::10], 0 * RED),
        "floaters": (torch.tensor([[-1.0, -1.5, 0], [1.9, -1, 1]]), RED),
        "broken": (torch.full((3, 3), torch.nan), RED),
    }
    names = np.concatenate([[name] * len(points) for name, (points, _) in parts.items()])
    order = torch.randperm(len(names), generator=torch.Generator().manual_seed(0))
    means = torch.cat([points for points, _ in parts.values()])[order]
    features = torch.cat([feature.expand(len(points), -1) for points, feature in parts.values()])[order]
    count = len(means)
    geometry = (
        means,
        torch.tensor([1.0, 0, 0, 0]).repeat(count, 1),
        torch.full((count, 3), 0.04),
        torch.full((count,), 0.95),
    )
    ls.save_splats(
        ls.Splats(*geometry, sh_from_rgb(features[:, :3]), {"row": np.arange(count, dtype=np.int32)}),
        tmp_path / "table.ply",
    )
    np.save(tmp_path / "features.npy", features.numpy())
    made = command(
        "build",
        tmp_path / "table.ply",
        "--features",
        tmp_path / "features.npy",
        "--model",
        "fake",
        "-o",
        tmp_path / "table",
    )
    assert made.status == 0
    return tmp_path / "table", names[order]


def test_two_balls_are_two_answers_with_their_cores_and_without_the_floaters(table):
    scene = ls.Scene.open(table[0])
    answer = scene.query("red ball")
    assert answer.found
    assert len(answer.instances) == 2
    for i, instance in enumerate(sorted(answer.instances, key=lambda instance: instance.center[0])):
        assert set(np.flatnonzero(np.char.endswith(table[1], str(i)))) == set(instance.gaussians.tolist())
        torch.testing.assert_close(instance.box, BALLS[i] + torch.tensor([[-0.3], [0.3]]), atol=0.05, rtol=0)
        seen = scene.renderer.ids(instance.camera, 1, 0)
        assert torch.isin(seen, instance.gaussians).float().mean() > 0.03
        assert instance.camera.locate(instance.box)[1].all()


def test_a_click_selects_the_one_ball(table):
    scene = ls.Scene.open(table[0])
    wanted = scene.query("red").instances[1]
    (picked,) = scene.select(scene.gaussian_at(wanted.camera, 400, 300)).instances()
    assert torch.equal(picked.gaussians, wanted.gaussians)


@pytest.mark.parametrize(("which", "count"), [("1", 550), ("2", 550), ("ALL", 1100)])
def test_every_gaussian_lands_in_exactly_one_file_with_its_attributes(table, command, tmp_path, which, count):
    files = [tmp_path / "ball.ply", tmp_path / "rest.ply"]
    run = command(
        "extract", table[0], "red", "-o", files[0], "--rest", files[1], "--instance", which, "--json"
    )
    assert json.loads(run.out)["gaussians"] == count
    whole, parts = ls.load_splats(tmp_path / "table.ply"), [ls.load_splats(file) for file in files]
    assert sorted(np.concatenate([part.extras["row"] for part in parts])) == list(range(len(whole)))
    for part in parts:
        same = whole.picked(torch.from_numpy(part.extras["row"]).long())
        torch.testing.assert_close([*part.geometry, part.sh], [*same.geometry, same.sh])


def test_extract_refuses_slips_and_never_replaces_the_source(table, command, tmp_path):
    before = (tmp_path / "table.ply").read_bytes()
    cut = ("extract", table[0], "red", "-o", tmp_path / "a.ply")
    assert "already exists" in command(*cut, "--rest", tmp_path / "table.ply").status
    assert "two files" in command(*cut, "--rest", tmp_path / "a.ply").status
    assert "only 2" in command(*cut, "--instance", 3).status
    assert (tmp_path / "table.ply").read_bytes() == before
    assert not (tmp_path / "a.ply").exists()


def test_a_field_of_segments_answers_in_3d(built, command):
    answer = json.loads(command("query", built, "blue", "--json").out)
    (instance,) = answer["instances"]
    assert (answer["found"], instance["gaussians"], instance["guess"]) == (True, 144, False)
    assert instance["center"] == pytest.approx(toy.SQUARES["blue"], abs=0.03)


def test_an_absent_thing_is_not_found_and_has_a_marked_guess_and_a_dim_heatmap(built, command, tmp_path):
    run = command("query", built, "giraffe", "--json")
    answer = json.loads(run.out)
    assert (run.status, answer["found"], answer["view"]["guess"]) == (0, False, True)
    assert [instance["guess"] for instance in answer["instances"]] == [True]
    scene = ls.Scene.open(built)
    assert scene.heatmap("giraffe", scene.cameras["view_0"]).max() < 0.5

    cut = ("extract", built, "giraffe", "-o", tmp_path / "cut.ply")
    assert "Not found" in command(*cut).out
    assert not (tmp_path / "cut.ply").exists()
    assert command(*cut, "--guess").status == 0
    assert len(ls.load_splats(tmp_path / "cut.ply")) > 0


def test_langsplats_latents_answer_in_3d_through_rendered_pixels(built):
    latents = torch.eye(3).repeat_interleave(144, dim=0).expand(3, -1, -1)
    field = LatentField(latents, [(torch.eye(12, 3), torch.zeros(12))])
    scene = ls.Scene(replace(storage.read(built), field=field), torch.device("cpu"))
    answer = scene.query("green")
    assert answer.found and not scene.query("giraffe").found
    assert [instance.gaussians.tolist() for instance in answer.instances] == [list(range(144, 288))]
    toy.assert_on_square(answer.view.peak, answer.view.camera, "green")
    assert scene.select(0).instances()[0].gaussians.tolist() == list(range(144))
