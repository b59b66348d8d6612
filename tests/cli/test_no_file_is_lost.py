"""No command replaces a user's file unless it is told to, and none leaves half of a result."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import langsplat_st as ls
from langsplat_st.building import pipeline, request
from langsplat_st.formats import splat_files
from langsplat_st.support.run_folders import dated_folder, run_folder
from langsplat_st.support.safe_writes import WriteBatch, replacing, write_file
from tests import toy

SMALL = ("--views", 2, "--set", "views.size=128", "--up", "-y")


def names_in(folder):
    return {path.name for path in folder.iterdir()}


@pytest.mark.parametrize(
    "line",
    [
        "convert SCENE mine.ply",
        "convert SCENE mine.glb",
        "extract SCENE red -o mine.ply",
        "extract SCENE red -o new.ply --rest mine.ply",
        "train CAPTURE --steps 1 -o mine.ply",
        "render SCENE -o mine.png",
        "render SCENE -o mine.npy",
        "render SCENE --frames 2 -o mine.mp4",
        "query SCENE red -o mine.png",
    ],
)
def test_an_existing_file_survives_until_overwrite_is_given(
    line, built, capture, command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    words = [{"SCENE": built, "CAPTURE": capture}.get(word, word) for word in line.split()]
    mine = tmp_path / words[-1]
    mine.write_text("mine")
    message = command(*words).status
    assert mine.name in message and "--overwrite" in message
    assert mine.read_text() == "mine" and not (tmp_path / "new.ply").exists()
    assert command(*words, "--overwrite").status == 0
    assert mine.read_bytes() != b"mine"


def test_a_file_that_appears_during_the_work_survives(built, capture, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toy.write_labels(tmp_path / "labels", "view_1")
    lines = {
        "convert scene a.spz": "a.spz",
        "extract scene red --no-second-look -o new.ply --rest b.ply": "b.ply",
        "train capture --steps 1 -o c.ply": "c.ply",
        "render scene -o d.png": "d.png",
        "render scene -o e.npy": "e.npy",
        "render scene --frames 2 -o f.gif": "f.gif",
        "query scene red -o g.png": "g.png",
        "share scene -o h.html": "h.html",
        "inventory scene -o list": "list/inventory.csv",
        "eval scene --labels labels --spp 1 -o run": "run/table.md",
    }
    for line, name in lines.items():
        mine = tmp_path / name
        monkeypatch.setattr(
            os, "fsync", lambda _, mine=mine: mine.parent.exists() and mine.write_text("mine")
        )
        assert f"{name}: this file already exists" in command(*line.split()).status
        assert mine.read_text() == "mine"
    assert not (tmp_path / "new.ply").exists() and not list(tmp_path.glob("list/**/*.[jp]*g"))


@pytest.mark.parametrize("has_links", [True, False])
@pytest.mark.parametrize("overwrite", [False, True])
def test_a_batch_whose_last_file_cannot_be_placed_changes_nothing(
    overwrite, has_links, tmp_path, monkeypatch
):
    def no_links(*arguments, **options):
        raise OSError(errno.EPERM, "Operation not permitted")

    if not has_links:
        monkeypatch.setattr(os, "link", no_links)
    write_file(tmp_path / "old", "old", overwrite=False)
    with pytest.raises(ls.InputError, match="last: "), WriteBatch(overwrite) as batch:
        for name in ["new", *["old"] * overwrite, "last"]:
            batch.write(tmp_path / name, "new")
        (tmp_path / "last").mkdir()
    with pytest.raises(ls.InputError, match="already exists"):
        write_file(tmp_path / "old", "new", overwrite=False)
    assert names_in(tmp_path) == {"last", "old"} and (tmp_path / "old").read_text() == "old"


def test_save_splats_replaces_a_file_unless_it_is_told_not_to(tmp_path):
    write_file(path := tmp_path / "a.ply", "mine")
    with pytest.raises(ls.InputError, match="already exists"):
        ls.save_splats(toy.splats(), path, overwrite=False)
    ls.save_splats(toy.splats(), path)
    assert len(ls.load_splats(path)) == 432


def test_an_inventory_removes_only_its_own_old_thumbnails(built, command, tmp_path):
    listing, thumbnails = ("inventory", built, "-o", tmp_path / "list"), tmp_path / "list/thumbnails"
    thumbnails.mkdir(parents=True)
    Image.new("RGB", (256, 192)).save(thumbnails / "20240612.jpg")
    assert command(*listing).status == 0 and len(names_in(thumbnails)) == 4
    kept = ls.Scene.open(built).inventory(["red"])[0].id
    taken, _ = {1, 2, 3} - {kept}
    Image.new("RGB", (640, 480)).save(thumbnails / f"{taken}.jpg")
    assert command(*listing, "--classes", "red", "--overwrite").status == 0
    assert names_in(thumbnails) == {"20240612.jpg", f"{kept}.jpg", f"{taken}.jpg"}


@pytest.mark.parametrize(
    "line", ["eval SCENE --labels labels --spp 1", "bench SCENE --size 16 --sweeps threads --seconds 0"]
)
def test_a_run_goes_beside_the_files_in_its_folder(line, built, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toy.write_labels(tmp_path / "labels", "view_1")
    write_file(tmp_path / "run/results.json", "mine")
    assert command(*line.replace("SCENE", "scene").split(), "-o", "run").status == 0
    assert (tmp_path / "run/results.json").read_text() == "mine"
    assert len(list(tmp_path.glob("run/*/results.json"))) == 1


def test_runs_that_start_together_get_a_folder_each(tmp_path):
    with dated_folder(tmp_path) as a, dated_folder(tmp_path) as b, run_folder(a) as c, run_folder(a) as d:
        assert a == c and len({a, b, d}) == 3
    assert not any(tmp_path.iterdir())


def test_a_scene_is_rebuilt_from_its_own_source_and_kept_from_another(
    command, capture, fake_models, tmp_path
):
    scene, first, second = tmp_path / "scene", tmp_path / "a/point_cloud.ply", tmp_path / "b/point_cloud.ply"
    ls.save_splats(toy.splats(), first)
    ls.save_splats(replace(toy.splats(), means=2 * toy.splats().means), second)
    assert command("build", first, "-o", scene, *SMALL).status == 0
    assert command("build", first.rename(tmp_path / "renamed.ply"), "-o", scene, *SMALL).status == 0
    before = (scene / "scene.json").read_text()
    for other in ([second, *SMALL], [capture], [capture, "--splats", tmp_path / "renamed.ply"]):
        assert "another source" in command("build", *other, "-o", scene).status
    assert (scene / "scene.json").read_text() == before
    assert (
        command("build", capture, "--splats", capture / "splats.ply", "-o", scene, "--overwrite").status == 0
    )
    assert not (scene / "contact_sheet.png").exists()


def test_the_same_shapes_with_other_colours_or_properties_are_another_source(
    built, capture, command, tmp_path
):
    splats, bare, other = toy.splats(), tmp_path / "bare", tmp_path / "other.ply"
    np.save(tmp_path / "rows.npy", np.eye(12)[np.arange(432) // 144])
    imported = ("--features", tmp_path / "rows.npy", "--model", "fake", *SMALL)
    ls.save_splats(replace(splats, comments=("epsg 4978", "by me")), other)
    assert command("build", other, "-o", bare, *imported).status == 0
    assert "another source" in command("build", capture / "splats.ply", "-o", bare, *imported).status
    assert command("build", capture / "splats.ply", "-o", bare, *imported, "--overwrite").status == 0
    for change in ({"sh": 0.9 * splats.sh}, {"extras": {"label": np.ones(432, "u1")}}, {"antialiased": True}):
        ls.save_splats(replace(splats, **change), other)
        assert "--overwrite" in command("build", other, "-o", bare, *SMALL).status
        assert "--overwrite" in command("build", other, "-o", bare, *imported).status
        assert "--overwrite" in command("build", capture, "--splats", other, "-o", built).status
    assert "training would replace" in command("build", capture, "--steps", 1, "-o", built).status


@pytest.mark.parametrize("stage", [(request, "ModelFeatures"), (pipeline, "FieldBuilder")])
def test_a_scene_that_appears_during_a_build_survives(stage, built, capture, command, tmp_path, monkeypatch):
    output, start = tmp_path / "contested", getattr(*stage)
    monkeypatch.setattr(
        *stage, lambda *given: shutil.copytree(built, output, dirs_exist_ok=True) and start(*given)
    )
    assert "another source" in command("build", capture / "splats.ply", "-o", output, *SMALL).status
    assert list(ls.Scene.open(output).cameras) == list(toy.cameras())


def test_a_failed_rest_leaves_the_old_cut_out_too(built, command, tmp_path, monkeypatch):
    def full_disk(splats, path):
        raise OSError(28, "No space left on device")

    monkeypatch.setitem(splat_files._WRITERS, ".glb", full_disk)
    (tmp_path / "thing.ply").write_text("old")
    result = command(
        "extract", built, "red", "-o", tmp_path / "thing.ply", "--rest", tmp_path / "rest.glb", "--overwrite"
    )
    assert "rest.glb" in result.status and (tmp_path / "thing.ply").read_text() == "old"


def test_a_failed_rebuild_keeps_the_contact_sheet(command, capture, fake_models, tmp_path, monkeypatch):
    build = ("build", capture / "splats.ply", "-o", tmp_path / "scene", *SMALL)
    command(*build)
    sheets = {path.name: path.read_bytes() for path in tmp_path.glob("scene/*.png")}
    sheet = sheets["contact_sheet.png"]
    with monkeypatch.context() as patch:
        patch.setattr(toy.FakeSegmenter, "segment", lambda *_: sys.exit("stopped"))
        assert command(*build, "--up", "+y").status == "stopped"
    assert {path.name: path.read_bytes() for path in tmp_path.glob("scene/*.png")} == sheets
    assert command(*build, "--up", "+y").status == 0
    assert sheet not in [path.read_bytes() for path in tmp_path.glob("scene/*.png")]


def test_the_next_write_clears_what_a_killed_one_left_and_spares_a_running_one(tmp_path):
    script = "import os, pathlib, sys; from langsplat_st.support.safe_writes import replacing\n"
    script += (
        "with replacing(pathlib.Path(sys.argv[1])) as path: path.write_text('half'); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "a"]).returncode == -signal.SIGKILL
    assert len(list(tmp_path.glob(".partial-*"))) == 1
    with replacing(tmp_path / "b") as running:
        running.write_text("b")
        write_file(tmp_path / "c", "c")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["b", "c"]


def test_a_source_may_be_moved_while_the_models_run(build, capture, monkeypatch):
    builder = pipeline.FieldBuilder
    monkeypatch.setattr(
        pipeline, "FieldBuilder", lambda *arguments: shutil.rmtree(capture) or builder(*arguments)
    )
    assert build().status == 0
