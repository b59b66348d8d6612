"""Pose files that are laid out unusually, are partly invalid, or are another trainer's output."""

import json
import math
import shlex
import shutil
from dataclasses import replace

import pytest
import torch

import langsplat_st as ls
from langsplat_st.capture.capture import read_capture
from tests import toy
from tests.capture.test_captures_in_the_wild import change_frames, rewrite

OTHERS = ["view_0", "view_1", "view_2", "view_4"]


def inria_entries():
    poses = {name: camera.viewmat.inverse() for name, camera in toy.cameras().items()}
    optics = {"width": 128, "height": 96, "fx": 100, "fy": 104}
    return [
        {"img_name": name, "position": pose[:3, 3].tolist(), "rotation": pose[:3, :3].tolist(), **optics}
        for name, pose in poses.items()
    ]


@pytest.mark.parametrize("model", [".", "sparse/0"])
def test_photos_may_lie_in_the_captures_own_folder(capture, model):
    for path in [*capture.glob("images/*"), *(capture.glob("sparse/0/*") if model == "." else ())]:
        path.rename(capture / path.name)
    (capture / "images").rmdir()
    # This is another capture, and not a reduced copy.
    shutil.copytree(capture, capture.with_name("capture_2"))
    (capture / "view_3.png").unlink()
    read = read_capture(capture)
    assert (len(read.cameras), list(read.photos), len(read.read_points()[0])) == (5, OTHERS, 432)


@pytest.mark.parametrize("word", ["nan", "-nan(ind)", "-inf", "0"])
def test_a_lost_pose_in_a_colmap_model_is_left_out(tmp_path, caplog, word):
    path = toy.write_capture(tmp_path, binary=False) / "sparse/0/images.txt"
    lost = f"6 {' '.join([word] * 7)} 6 view_3.png"
    path.write_text("\n".join(lost if "view_3" in line else line for line in path.read_text().splitlines()))
    assert list(read_capture(tmp_path).cameras) == OTHERS and "left out: view_3.png" in caplog.text


@pytest.mark.parametrize("value", [math.nan, -math.inf, None, 0])
def test_a_lost_pose_in_a_json_file_is_left_out(capture, caplog, value):
    def lose(frame):
        if "view_3" in frame["file_path"]:
            frame["transform_matrix"] = [[value] * 4] * 4

    rewrite(capture)
    change_frames(capture, lose)
    assert list(read_capture(capture).cameras) == OTHERS and "left out: images/view_3.png" in caplog.text
    entries = inria_entries()
    entries[3] |= {"position": [value] * 3, "rotation": [[value] * 3] * 3}
    (capture / "cameras.json").write_text(json.dumps(entries))
    assert list(ls.load_cameras(capture / "cameras.json")) == OTHERS and "left out: view_3" in caplog.text


@pytest.mark.parametrize("name", ["sparse/0/images.txt", "transforms.json"])
def test_text_that_is_not_utf8_says_how_to_save_it(tmp_path, name):
    toy.write_capture(tmp_path, binary=False)
    if name == "transforms.json":
        rewrite(tmp_path)
    (tmp_path / name).write_text((tmp_path / name).read_text().replace("view_0", "café"), "cp1252")
    with pytest.raises(ls.InputError, match=rf"{name}: line \d is not UTF-8 text. Save the file as UTF-8"):
        read_capture(tmp_path)


@pytest.mark.parametrize("name", ["my output", "garden_1"])
def test_a_trainers_output_gives_the_command_that_builds_it(command, fake_models, tmp_path, name):
    output = tmp_path / "runs" / name
    for iteration in (7000, 30000):
        ls.save_splats(toy.splats(), output / f"point_cloud/iteration_{iteration}/point_cloud.ply")
    (output / "cameras.json").write_text(json.dumps(inria_entries()))
    (output / "cfg_args").write_text("Namespace(eval=False)")
    message = command("info", output).status
    assert message == command("build", output, "-o", tmp_path / "scene").status
    assert message == command("info", output.parent).status
    assert "iteration_30000" in message and "iteration_7000" not in message
    assert command(*shlex.split(message.splitlines()[1])[1:-1], tmp_path / "scene").status == 0
    assert set(ls.Scene.open(tmp_path / "scene").cameras) <= set(toy.cameras())


def test_load_cameras_reads_a_model_and_follows_the_splats_offset(capture):
    for path in (str(capture), capture / "sparse/0"):
        torch.testing.assert_close(ls.load_cameras(path)["view_1"].viewmat, toy.cameras()["view_1"].viewmat)
    moved = ls.load_cameras(capture, replace(toy.splats(), offset=(1.0, 2.0, 3.0)))["view_1"]
    torch.testing.assert_close(moved.position + torch.tensor([1, 2, 3]), toy.cameras()["view_1"].position)
    with pytest.raises(ls.InputError, match="expected a cameras"):
        ls.load_cameras(capture / "nothing")
