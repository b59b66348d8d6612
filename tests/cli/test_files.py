"""`info`, `convert`, and `render` of splat files and videos."""

import json
import subprocess
import sys

import pytest
import torch
from PIL import Image

import langsplat_st as ls
from langsplat_st.views import paths
from tests import toy


def test_info_describes_each_kind_of_thing(command, capture, built):
    facts = [
        json.loads(command("info", path, "--json").out) for path in (capture / "splats.ply", capture, built)
    ]
    assert [fact["kind"] for fact in facts] == ["splats", "capture", "scene"]
    assert (facts[0]["gaussians"], facts[1]["photos"], facts[2]["field"]) == (432, 5, "tree")
    assert "gaussians     432" in command("info", built).out
    assert "no such file" in command("info", capture / "nothing").status


def test_opening_a_scene_imports_none_of_the_slow_libraries(built):
    script = "import sys, langsplat_st as ls; ls.Scene.open(sys.argv[1]).thing(1); print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", script, built], text=True).split())
    assert "langsplat_st.scene" in imported
    assert not imported & {"torchvision", "transformers", "open_clip", "matplotlib", "gradio", "ray"}


def test_convert_there_and_back(command, capture, tmp_path):
    assert command("convert", capture / "splats.ply", tmp_path / "a.glb").status == 0
    assert command("convert", tmp_path / "a.glb", tmp_path / "b.ply").status == 0
    assert torch.equal(ls.load_splats(tmp_path / "b.ply").means, toy.splats().means)
    assert "already exists" in command("convert", tmp_path / "b.ply", tmp_path / "b.ply").status
    assert "are written as" in command("convert", tmp_path / "b.ply", tmp_path / "c.sog").status


@pytest.mark.parametrize("depth", ["center", "plane", "volume"])
def test_a_splat_file_is_rendered_in_any_mode(command, capture, tmp_path, depth):
    assert (
        command(
            "render", capture / "splats.ply", "-o", tmp_path / "a.png", "--size", 80, "--depth", depth
        ).status
        == 0
    )
    image = Image.open(tmp_path / "a.png")
    assert image.size == (80, 60)
    assert min(high for _, high in image.getextrema()) > 200


def test_a_video_goes_along_its_path(command, built, tmp_path):
    assert (
        command(
            "render", built, "-o", tmp_path / "-100% a.gif", "--path", "view_0,view_4", "--frames", 5
        ).status
        == 0
    )
    video = Image.open(tmp_path / "-100% a.gif")
    assert video.n_frames == 5
    video.seek(4)
    x, y = toy.pixel_of(toy.cameras()["view_4"], toy.SQUARES["blue"]).long().tolist()
    assert video.convert("RGB").getpixel((x, y))[2] > 200
    assert (
        command(
            "render", built, "-o", tmp_path / "a.mp4", "--frames", 3, "--size", 51, "--depth", "plane"
        ).status
        == 0
    )
    assert (tmp_path / "a.mp4").read_bytes()[4:8] == b"ftyp"


def test_an_orbit_keeps_its_subject_in_the_middle():
    camera = toy.cameras()["view_1"]
    pivot, cameras = (
        camera.position + 3 * camera.viewmat[2, :3],
        paths.orbit(camera, 3, torch.tensor([0.0, -1, 0]), 360, 4),
    )
    for each in cameras:
        torch.testing.assert_close(toy.pixel_of(each, pivot.tolist()), camera.K[:2, 2])
    assert (cameras[2].position - camera.position).norm() == pytest.approx(6, abs=0.01)
