"""No command replaces a user's file unless it is told to, and none leaves half of a result."""

import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

import langsplat_st as ls
from langsplat_st.building import pipeline
from langsplat_st.formats import splat_files
from langsplat_st.support.run_folders import dated_folder, run_folder
from langsplat_st.support.safe_writes import replacing, write_file
from tests import toy

SMALL = ("--views", 2, "--set", "views.size=128", "--up", "-y")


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
