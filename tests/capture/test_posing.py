"""Photos and videos with no poses, through the real colmap."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from PIL import ExifTags, Image

import langsplat_st as ls
from langsplat_st.building.garage import garage
from langsplat_st.capture import sfm
from langsplat_st.capture.footage import Footage, poses_beside
from langsplat_st.capture.opening import opened_capture
from langsplat_st.render.videos import write_video
from tests import toy

needs_colmap = pytest.mark.skipif(not shutil.which("colmap"), reason="needs colmap")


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


@needs_colmap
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
    with opened_capture(photos) as footage:
        found = torch.stack([c.position for c in footage.posed(poses_beside(output)).cameras.values()])
    assert (
        torch.corrcoef(torch.stack([torch.pdist(found), torch.pdist(eyes)]))[0, 1] > 0.98
    )  # alike up to scale
    assert command("build", photos, "--splats", output, "-o", tmp_path / "scene").status == 0
    assert "shot 3" in ls.Scene.open(tmp_path / "scene").cameras


@needs_colmap
def test_a_video_is_posed(walk, tmp_path):
    video = tmp_path / "-my: 100%d.MP4"
    write_video(map(Image.open, sorted(walk[0].glob("*.png"))), video, rate=30)
    assert len(Footage(video).posed(tmp_path / "100%d poses").photos) == 6


@needs_colmap
def test_a_phones_heic_photos_from_two_lenses_are_posed_as_two_cameras(walk, tmp_path):
    (tmp_path / "photos").mkdir()
    for i, path in enumerate(sorted(walk[0].glob("*.png"))):
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = (46, 48)[i % 2]
        Image.open(path).save(
            tmp_path / "photos" / f"IMG_{i}.{'JPG' if i == 0 else 'HEIC'}", exif=exif.tobytes(), quality=95
        )
    with opened_capture(tmp_path / "photos") as footage:
        cameras = footage.posed(tmp_path / "poses").cameras
    assert list(cameras) == [f"IMG_{i}" for i in range(6)]
    focal = [float(camera.K[0, 0]) for camera in cameras.values()]
    assert focal[0] == focal[2] == focal[4] != focal[1] == focal[3] == focal[5]


def test_options_go_to_the_groups_that_colmap_4_uses_for_them(monkeypatch, tmp_path):
    offered = [
        "FeatureMatching.num_threads",
        "SiftExtraction.max_num_features",
        "AlikedExtraction.max_num_features",
    ]
    offered += ["SequentialMatching.num_threads", "database_path"]
    monkeypatch.setattr(
        sfm.programs, "run", lambda command, subject, hear: [hear(f"--{o} arg (=1)") for o in offered]
    )
    options = {"num_threads": "2", "max_num_features": "9", "database_path": "d", "unknown": "0"}
    expected = "--FeatureMatching.num_threads 2 --SiftExtraction.max_num_features 9 --database_path d"
    assert sfm._arguments("any", options, tmp_path) == expected.split()


@needs_colmap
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
