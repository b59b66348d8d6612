"""Photos and videos with no poses, through the real colmap and ffmpeg."""

import json
import shutil
import subprocess
from dataclasses import replace

import pytest
import torch
from PIL import Image

import langsplat_st as ls
from langsplat_st.building.garage import garage
from langsplat_st.capture import sfm
from langsplat_st.capture.footage import Footage, poses_beside
from langsplat_st.capture.video import extract_frames
from tests import toy

needs_programs = pytest.mark.skipif(
    not (shutil.which("colmap") and shutil.which("ffmpeg")), reason="needs colmap and ffmpeg"
)


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    """Six renders of the garage from an arc of places, and those places."""
    folder, source = tmp_path_factory.mktemp("my photos"), garage()
    eyes = torch.stack([torch.linspace(-0.3, 0.3, 6), 0.1 * torch.arange(6).sin(), torch.full((6,), 0.3)], 1)
    for i, eye in enumerate(eyes):
        viewmat = torch.eye(4)
        viewmat[:3, 3] = -eye
        camera = replace(source.cameras["left"], viewmat=viewmat).resized(400, 270)
        Image.fromarray(toy.photo_of(camera, source.splats).numpy()).save(folder / f"shot {i}.png")
    (folder / "notes.txt").write_text("stray")
    return folder, eyes


@needs_programs
def test_photos_are_posed_once_for_train_and_for_build(command, walk, tmp_path, fake_models, monkeypatch):
    (photos, eyes), output = walk, tmp_path / "out.ply"
    before = sorted(photos.iterdir())
    assert (
        json.loads(command("train", photos, "-o", output, "--steps", 600, "--size", 200, "--json").out)[
            "psnr"
        ]
        > 17
    )
    assert sorted(photos.iterdir()) == before

    monkeypatch.setattr(sfm, "reconstruct", None)
    found = torch.stack([c.position for c in Footage(photos).posed(poses_beside(output)).cameras.values()])
    assert (
        torch.corrcoef(torch.stack([torch.pdist(found), torch.pdist(eyes)]))[0, 1] > 0.98
    )  # alike up to scale
    assert command("build", photos, "--splats", output, "-o", tmp_path / "scene").status == 0
    assert "shot 3" in ls.Scene.open(tmp_path / "scene").cameras


@needs_programs
def test_a_video_is_posed(walk, tmp_path):
    video = tmp_path / "-my: 100%d.MP4"
    subprocess.run(
        [
            "ffmpeg",
            "-v",
            "error",
            "-i",
            walk[0] / "shot %d.png",
            "-c:v",
            "mpeg4",
            "-q:v",
            "1",
            f"file:{video}",
        ],
        check=True,
    )
    assert len(Footage(video).posed(tmp_path / "100%d poses").photos) == 6


@needs_programs
def test_a_long_video_is_thinned_and_a_broken_one_is_named(tmp_path):
    subprocess.run(
        ["ffmpeg", "-v", "error", "-f", "lavfi", "-i", "testsrc2=d=10:r=30:s=160x120", tmp_path / "a.avi"],
        check=True,
    )
    extract_frames(tmp_path / "a.avi", tmp_path / "frames")
    assert (
        len({path.read_bytes() for path in (tmp_path / "frames").iterdir()})
        == len(list((tmp_path / "frames").iterdir()))
        == 100
    )
    (tmp_path / "b.mp4").write_text("not a video")
    with pytest.raises(ls.InputError, match="b.mp4: ffprobe failed"):
        extract_frames(tmp_path / "b.mp4", tmp_path / "more")


@needs_programs
def test_photos_that_cannot_be_posed(command, capture, tmp_path):
    assert (
        "could not pose these 5 photos"
        in command("train", capture / "images", "-o", tmp_path / "out.ply").status
    )


def test_without_colmap_the_message_says_how_to_get_it(command, capture, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "sudo apt install colmap" in command("build", capture / "images", "-o", tmp_path / "scene").status
    assert not (tmp_path / "scene").exists()


def test_other_peoples_splats_are_not_matched_to_new_poses(command, capture, tmp_path):
    result = command(
        "build", capture / "images", "--splats", capture / "splats.ply", "-o", tmp_path / "scene"
    )
    assert "it has no poses" in result.status
