"""Masks: how they are found, what their pixels mean, and what uses them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

import langsplat_st as ls
from langsplat_st.capture import sfm
from langsplat_st.capture.capture import read_capture
from langsplat_st.capture.footage import capture_of, poses_beside
from langsplat_st.capture.opening import opened_capture
from tests import toy
from tests.capture.test_captures_in_the_wild import rewrite

VIEWS = list(toy.cameras())


def write_masks(capture, pattern="masks/{}.png", mode="L", hidden=0, kept=255, views=VIEWS):
    """Each hides the left quarter of its photo."""
    for view in views:
        camera, path = toy.cameras()[view], capture / pattern.format(view)
        drawn = "RGB" if mode == "P" else mode
        mask = Image.new(drawn, (camera.width, camera.height), kept)
        mask.paste(Image.new(drawn, (camera.width // 4, camera.height), hidden))
        path.parent.mkdir(parents=True, exist_ok=True)
        (mask.quantize() if mode == "P" else mask).save(path)


def assert_left_quarters_hidden(capture):
    for photo in capture.photos.values():
        valid = photo.load(1000).valid
        assert torch.equal(valid, (torch.arange(valid.shape[1]) >= valid.shape[1] // 4).expand_as(valid))


@pytest.mark.parametrize(
    "pattern",
    [
        "masks/{}_mask.png",
        "masks/{}.mask.png",
        "Mask/{}-MASK.PNG",
        "masks_2/mask_{}.bmp",
        "images/masks/{}.png.png",
        "images/{}.png.mask.png",
        "images/{}_mask.tif",
    ],
)
@pytest.mark.parametrize("poses", ["colmap", "transforms"])
def test_masks_are_found_by_the_names_that_tools_give_them(capture, caplog, pattern, poses):
    if poses == "transforms":
        rewrite(capture)
    write_masks(capture, pattern)
    assert_left_quarters_hidden(read_capture(capture))
    assert "match no photo" not in caplog.text


def test_each_camera_of_a_rig_has_its_own_masks(tmp_path):
    camera = toy.cameras()["view_0"]
    toy.write_colmap(tmp_path / "sparse/0", {f"{side}/view_0.png": camera for side in "ab"})
    for side in "ab":
        write_masks(tmp_path, f"images/{side}/{{}}.png", views=["view_0"])
        write_masks(tmp_path, f"masks/{side}/{{}}.png", views=["view_0"])
    assert [photo.mask.parent.name for photo in read_capture(tmp_path).photos.values()] == ["a", "b"]


@pytest.mark.parametrize(
    "pattern", ["masks/seg-{}.png", "masks/cam/{}.png", "sky_masks/{}.png", "images/dynamic_mask_{}.png"]
)
def test_masks_that_are_not_used_are_reported(capture, caplog, pattern):
    write_masks(capture, pattern)
    assert not any(photo.mask for photo in read_capture(capture).photos.values())
    assert "5 masks match no photo" in caplog.text and Path(pattern.format("view_0")).name in caplog.text


@pytest.mark.parametrize(
    ("suffix", "mode", "hidden", "kept"),
    [
        ("png", "RGB", (0, 0, 0), (1, 0, 0)),
        ("png", "RGB", (0, 0, 0), (0, 0, 1)),
        ("png", "RGBA", (255, 255, 255, 0), (255, 255, 255, 255)),
        ("png", "P", (0, 0, 0), (128, 0, 0)),
        ("png", "I;16", 0, 256),
        ("png", "1", 0, 1),
        ("tif", "F", 0.0, 0.5),
        ("jpg", "L", 0, 255),
    ],
)
def test_only_black_is_ignored(capture, suffix, mode, hidden, kept):
    write_masks(capture, f"masks/{{}}.{suffix}", mode, hidden, kept)
    assert_left_quarters_hidden(read_capture(capture))


def test_a_dark_label_is_kept_beside_a_bright_one(capture):
    write_masks(capture, mode="RGB", hidden="black", kept=(0, 0, 2))
    for path in (capture / "masks").iterdir():
        mask = Image.open(path).copy()
        mask.paste("white", (60, 0, 80, 40))
        mask.save(path)
    assert_left_quarters_hidden(read_capture(capture))


@pytest.mark.parametrize(
    ("mode", "hidden", "kept", "cause"),
    [
        ("L", 0, 0, "masks: the masks are all black"),
        ("LA", (0, 0), (0, 255), "view_0.png: .* black on transparent"),
    ],
)
def test_masks_with_nothing_but_black_are_refused(capture, mode, hidden, kept, cause):
    write_masks(capture, mode=mode, hidden=hidden, kept=kept)
    with pytest.raises(ls.InputError, match=cause):
        read_capture(capture)


def test_a_wholly_masked_photo_has_no_score(capture, caplog):
    write_masks(capture, kept=0, views=["view_0"])
    with pytest.raises(ls.InputError, match="view_0.png: the masks hide every pixel of every test photo"):
        ls.train(capture, steps=2, test_every=5, progress=False)
    score = ls.train(capture, steps=2, progress=False).psnr
    assert "such as view_0. Those are left out" in caplog.text
    (capture / "images/view_0.png").unlink()
    assert score == ls.train(capture, steps=2, progress=False).psnr


@pytest.mark.parametrize("made", ["as stored", "upright", "tagged"])
def test_a_mask_turns_with_its_photo(capture, made):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    write_masks(capture)
    for path in [*capture.glob("images/*"), *(capture.glob("masks/*") if made != "upright" else ())]:
        tagged = path.parent.name == "images" or made == "tagged"
        Image.open(path).rotate(90, expand=True).save(path, exif=exif if tagged else b"")
    assert_left_quarters_hidden(read_capture(capture))


def test_a_build_trains_again_when_masks_are_added(capture, command, fake_models, tmp_path):
    def means(name):
        assert command("build", capture, "-o", tmp_path / name, "--steps", 5, "--views", 1).status == 0
        return ls.Scene.open(tmp_path / name).splats.means.clone()

    unmasked = means("scene")
    write_masks(capture)
    masked = means("scene")
    assert torch.equal(masked, means("new")) and not torch.equal(masked, unmasked)


def test_colmap_is_given_plain_masks_and_runs_again_when_they_change(capture, monkeypatch, tmp_path):
    given = []

    def colmap(command, subject, hear):
        options = dict(zip(command[2::2], command[3::2], strict=False))
        if "--help" in command:
            hear("--ImageReader.mask_path arg --output_path arg")
        elif command[1] == "mapper":
            shutil.copytree(tmp_path / "model", options["--output_path"] / "0")
        elif command[1] == "feature_extractor":
            folder = options.get("--ImageReader.mask_path")
            given.append(folder and {path.name: np.asarray(Image.open(path)) for path in folder.iterdir()})

    def posed():
        given.clear()
        with opened_capture(capture) as footage:
            return footage.posed(poses_beside(tmp_path / "out.ply"))

    monkeypatch.setattr(sfm.programs, "run", colmap)
    monkeypatch.setattr(sfm.programs, "require", lambda *_: None)
    (capture / "sparse/0").rename(tmp_path / "model")
    posed()
    assert given == [None, None]

    write_masks(capture, "images/{}_mask.png", "RGB", (0, 0, 0), (1, 0, 0), VIEWS[:4])
    with opened_capture(capture) as footage:  # splats that were trained before keep their poses
        assert capture_of(tmp_path / "out.ply", footage).photos["view_0"].mask and given == [None, None]
    assert posed().photos["view_0"].mask == capture / "images/view_0_mask.png"
    assert sorted(given[0]) == [f"{view}.png.png" for view in VIEWS]
    assert given[0]["view_0.png.png"].tolist() == [[0] * 32 + [255] * 96] * 96
    assert given[0]["view_4.png.png"].tolist() == [[255] * 128] * 96
    posed()
    assert given == []
