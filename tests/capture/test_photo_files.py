"""Image files: their orientation tags, their size, and which of them are photos."""

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

import langsplat_st as ls
from langsplat_st.capture import image_files
from langsplat_st.capture.capture import read_capture
from langsplat_st.capture.opening import opened_capture
from tests import toy

T = Image.Transpose
# For each EXIF orientation, what makes the stored picture from the shown one.
STORING = {
    2: T.FLIP_LEFT_RIGHT,
    3: T.ROTATE_180,
    4: T.FLIP_TOP_BOTTOM,
    5: T.TRANSPOSE,
    6: T.ROTATE_90,
    7: T.TRANSVERSE,
    8: T.ROTATE_270,
}


@pytest.mark.parametrize("tag", STORING)
def test_every_orientation_gives_the_shown_photo_in_every_format(tmp_path, tag):
    camera, exif = toy.cameras()["view_0"], Image.Exif()
    shown, exif[ExifTags.Base.Orientation] = Image.fromarray(toy.photo_of(camera).numpy()), tag
    files = {
        "a.png": {},
        "b.tif": {},
        "c.tif": {"compression": "tiff_lzw"},
        "d.webp": {"lossless": True},
    }
    if tag > 4:  # Pillow reads a plain TIFF of one channel in another way
        files["grey.tif"] = {}
    toy.write_colmap(tmp_path, dict.fromkeys(files, camera))
    for name, options in files.items():
        image = shown.convert("L" if name == "grey.tif" else "RGB")
        image.transpose(STORING[tag]).save(tmp_path / name, exif=exif, **options)
    for name, photo in read_capture(tmp_path).photos.items():
        picture = photo.load(1000)
        assert np.array_equal(
            picture.pixels, shown.convert("L" if name == "grey" else "RGB").convert("RGB")
        ), name
        torch.testing.assert_close(picture.camera.viewmat, camera.viewmat)


@pytest.mark.parametrize("tag", STORING)
def test_a_tiff_that_was_posed_as_stored_fits_its_camera(tmp_path, tag):
    camera, exif = toy.cameras()["view_0"], Image.Exif()
    exif[ExifTags.Base.Orientation] = tag
    toy.write_colmap(tmp_path, {"a.tif": camera})
    Image.fromarray(toy.photo_of(camera).numpy()).save(tmp_path / "a.tif", exif=exif)
    picture = read_capture(tmp_path).photos["a"].load(1000)
    assert (picture.camera.width, picture.camera.height) == ((96, 128) if tag > 4 else (128, 96))
    assert (picture.pixels.float() - toy.photo_of(picture.camera)).abs().mean() < 0.1


def test_the_limit_on_pixels_is_ours_and_pillows_is_left_as_it_was(capture, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert read_capture(capture).photos["view_0"].load(64).pixels.shape == (48, 64, 3)
    assert Image.MAX_IMAGE_PIXELS == 100
    monkeypatch.setattr(image_files, "_MOST_PIXELS", 10_000)
    with pytest.raises(ls.InputError, match="view_0.png: .*it is 128x96, and the limit is"):
        read_capture(capture)


def test_a_phones_200_megapixel_photo_is_accepted(capture):
    Image.new("1", (16320, 12240)).save(capture / "images/view_0.png", compress_level=1)
    assert read_capture(capture).cameras["view_0"].width == 16320


@pytest.mark.parametrize(
    ("photos", "extras"),
    [
        (["rgb/p{}"], ["object_masks/p{}", "mono_depth/p{}", "NormalMaps/p{}", "da2Depth/{}_vis"]),
        (["left/p{}", "right/p{}"], ["sky/p{}.grey", "left/segmentation/p{}"]),
        (["frame_{}"], ["frame_{}_mask", "frame_{}.png.depth", "conf_{}", "mask"]),
        (["conf_room/1{}", "kitchen/2{}"], []),
        (["face_mask_back/{}", "face_mask_front/mask_{}"], []),
    ],
)
def test_what_was_made_from_unposed_photos_is_not_taken_for_photos(tmp_path, photos, extras):
    for pattern in (*photos, *extras):
        for number in range(3):
            path = tmp_path / f"{pattern.format(number)}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.new("L" if "grey" in pattern else "RGB", (16, 12), "white").save(path)
    with opened_capture(tmp_path) as footage:
        assert footage.photos == [tmp_path / f"{name.format(n)}.png" for name in photos for n in range(3)]
