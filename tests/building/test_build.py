"""`build`: what it uses, what it keeps, and what it refuses."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from PIL import Image

import langsplat_st as ls
from langsplat_st.building.langsplat import latents
from langsplat_st.render.renderer import Renderer
from langsplat_st.scene import storage
from langsplat_st.support.progress import silent
from langsplat_st.views.choice import choose_views
from tests import toy


def files_of(folder):
    return {
        path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"
    }


def test_held_out_views_are_not_used_but_can_be_asked(build, tmp_path):
    result = build("--hold-out", toy.write_labels(tmp_path / "labels", "view_1", "view_2"), "--json")
    assert sorted(json.loads(result.out)["views"]) == ["view_0", "view_3", "view_4"]
    assert "left" in result.err  # the time left
    scene = ls.Scene.open(tmp_path / "scene")
    toy.assert_on_square(scene.query("blue", "view_1").view.peak, scene.cameras["view_1"], "blue")


def test_views_are_chosen_to_cover_the_scene_not_to_repeat_it():
    def facing(x, z=2.0):
        viewmat = torch.eye(4)
        viewmat[:3, 3] = -torch.tensor([x, -0.25, z])
        return replace(toy.cameras()["view_0"], viewmat=viewmat)

    cameras = {"red": facing(-1.2), "red again": facing(-1.2), "blue": facing(1.2), "nothing": facing(0, z=9)}
    renderer = Renderer(toy.splats(), torch.device("cpu"))
    assert set(choose_views(renderer, cameras, 2, 1, silent)) == {"red", "blue"}
    assert "nothing" not in choose_views(renderer, cameras, 4, 1, silent)


def test_a_stopped_build_resumes_to_the_same_scene(build, tmp_path, monkeypatch):
    embed = toy.FakeEmbedder.embed_masks

    def stopping(*arguments):
        if toy.FakeEmbedder.calls == 1:
            raise KeyboardInterrupt
        return embed(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(toy.FakeEmbedder, "embed_masks", stopping)
        assert build().status != 0
    with pytest.raises(ls.InputError, match="has not finished"):
        ls.Scene.open(tmp_path / "scene")
    assert build().status == 0
    calls = toy.FakeSegmenter.calls, toy.FakeEmbedder.calls

    resumed = files_of(tmp_path / "scene")
    shutil.rmtree(tmp_path / "scene")
    build()
    assert files_of(tmp_path / "scene") == resumed
    assert (toy.FakeSegmenter.calls, toy.FakeEmbedder.calls) == (
        2 * calls[0],
        2 * calls[1],
    )  # none was done twice


@pytest.mark.parametrize(
    ("preset", "calls"),
    [
        ("[lifting]\nsegments_per_gaussian = 2", (1, 1)),
        ("[scoring]\nsharpness = 30", (1, 1)),
        ('[embedder]\nmodel = "another"', (1, 2)),
        ("[segmenter]\npoints = 9", (2, 1)),  # the fake finds the same masks, so their embeddings hold
    ],
)
def test_a_changed_setting_redoes_just_what_it_affects(built, build, tmp_path, preset, calls):
    first = toy.FakeSegmenter.calls, toy.FakeEmbedder.calls
    (tmp_path / "my.toml").write_text(preset)
    assert build("--preset", tmp_path / "my.toml").status == 0
    assert (toy.FakeSegmenter.calls, toy.FakeEmbedder.calls) == (calls[0] * first[0], calls[1] * first[1])
    assert len(list(built.glob("field-*"))) == 1


def test_a_changed_photo_with_no_masks_is_redone_and_is_no_error(built, build, capture):
    Image.new("RGB", (128, 96)).save(capture / "images/view_0.png")
    assert build().status == 0
    assert ls.Scene.open(built).query("red").view.name != "view_0"
    assert toy.FakeSegmenter.calls == 6


def test_a_rebuild_that_fails_at_the_last_write_leaves_the_old_scene(built, build, monkeypatch):
    def full_disk(path):
        raise OSError(28, "No space left on device", str(path))

    monkeypatch.setattr(storage, "replacing", full_disk)
    assert "No space left" in build("--views", 2).status
    assert len(ls.Scene.open(built).origin.views) == 5


def test_a_scene_stands_alone_when_moved(built, capture, tmp_path):
    original = ls.load_splats(capture / "splats.ply")
    shutil.rmtree(capture)
    scene = ls.Scene.open(built.rename(tmp_path / "moved é"))
    assert torch.equal(scene.splats.scales, original.scales)
    assert set(scene.splats.extras) == {"nx", "ny", "nz"}
    assert scene.query("red").score > 0.5
    assert str(tmp_path) not in (tmp_path / "moved é/scene.json").read_text()


def test_one_build_at_a_time(built, build):
    with storage.locked(built):
        assert "another build" in build().status


@pytest.mark.parametrize("name", ["notes.txt", "scene.json"])
def test_a_folder_of_other_things_is_refused_untouched(build, tmp_path, name):
    (tmp_path / "scene").mkdir()
    (tmp_path / "scene" / name).write_text("{}")
    assert "scene" in build().status
    assert files_of(tmp_path / "scene") == {tmp_path / "scene" / name: b"{}"}


def test_the_demo_does_not_replace_another_scene(built, command):
    assert "another scene" in command("demo", "-o", built, "--no-app").status


@pytest.mark.parametrize(
    ("preset", "cause"),
    [
        ("[views]\ncuont = 3", "views.cuont"),
        ("[views]\ncount = 0", "views.count"),
        ("count = 3", "section"),
        ("[views", "TOML"),
    ],
)
def test_a_mistake_in_a_preset_is_named(build, tmp_path, preset, cause):
    (tmp_path / "my.toml").write_text(preset)
    message = build("--preset", tmp_path / "my.toml").status
    assert "my.toml" in message and cause in message


@pytest.mark.parametrize("mistake", ["no such file", "cut off", "could not be downloaded"])
def test_a_mistake_gives_one_message_and_loses_nothing(built, capture, tmp_path, mistake):
    splats, before = capture / "splats.ply", files_of(built)
    if mistake == "no such file":
        splats.unlink()
    if mistake == "cut off":
        splats.write_bytes(splats.read_bytes()[:-9])
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    arguments = [
        sys.executable,
        "-m",
        "langsplat_st",
        "build",
        capture,
        "--splats",
        splats,
        "-o",
        built,
        "--json",
    ]
    result = subprocess.run(arguments, env=offline, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert mistake in result.stderr.splitlines()[-1] and "Traceback" not in result.stderr
    assert files_of(built) == before


def test_the_langsplat_preset_fits_latents_that_answer(build, tmp_path, monkeypatch):
    cut_down = (
        "--preset",
        "langsplat",
        "--set",
        "latents.steps=100",
        "--set",
        "latents.epochs = 400",
        "--views",
        3,
    )
    assert build(*cut_down).status == 0
    scene = ls.Scene.open(tmp_path / "scene")
    assert (scene.field.latents.shape, scene.origin.segmenter.name) == ((3, 432, 3), "facebook/sam-vit-huge")
    for name in toy.SQUARES:
        toy.assert_on_square(scene.query(name, "view_1").view.peak, scene.cameras["view_1"], name)
    monkeypatch.setattr(latents, "fit_latents", None)
    assert build(*cut_down).status == 0  # it is not fitted again


@pytest.mark.parametrize(
    ("change", "cause"), [("views.cuont=3", "SECTION.KEY=VALUE"), ("views.count=many", "views.count")]
)
def test_a_mistake_in_a_change_is_named(build, change, cause):
    assert cause in build("--set", change).status


def test_a_scene_with_a_damaged_manifest_is_rebuilt_from_what_it_kept(built, build):
    (built / "scene.json").write_text('{"format": "lang')
    assert (build().status, toy.FakeSegmenter.calls) == (0, 5)
    assert ls.Scene.open(built).query("red").score > 0.5


def test_ten_kills_leave_no_wrong_scene_and_each_build_resumes_to_the_same_answers(tmp_path):
    run = subprocess.run(
        [sys.executable, "-m", "tests.building.killed_builds", tmp_path],
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=180,
    )
    assert run.stdout == "10 resumed\n", run.stderr
