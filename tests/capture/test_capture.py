"""COLMAP models, and pairing their cameras with photos."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

import langsplat_st as ls
from langsplat_st.capture.capture import read_capture
from langsplat_st.capture.labels import labelled_views, read_labels
from langsplat_st.geometry import Lens
from tests import toy
from tests.data import real


def assert_toy_cameras(capture):
    assert list(capture.cameras) == list(toy.cameras())
    for actual, expected in zip(capture.cameras.values(), toy.cameras().values(), strict=True):
        torch.testing.assert_close([actual.viewmat, actual.K], [expected.viewmat, expected.K])
        assert (actual.width, actual.height) == (expected.width, expected.height)


def assert_shows_the_toy(picture):
    """Resampling blurs the edges of the squares, which are a few percent of the picture."""
    assert (picture.pixels.float() - toy.photo_of(picture.camera)).abs().mean() < 1.5


@pytest.mark.parametrize("binary", [True, False])
def test_several_cameras_and_the_points(tmp_path, binary):
    capture = read_capture(toy.write_capture(tmp_path, binary=binary))
    assert_toy_cameras(capture)
    positions, colors = capture.read_points()
    torch.testing.assert_close(positions, toy.splats().means)
    assert colors[150].tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n\n", "\n").replace(" ", "\t"),
    ],
    ids=["windows", "tabs and no empty lines"],
)
def test_text_models_as_people_save_them(tmp_path, retype):
    for path in toy.write_capture(tmp_path, binary=False).glob("sparse/0/*.txt"):
        path.write_bytes(retype(path.read_text()).encode())
    assert_toy_cameras(read_capture(tmp_path))


@pytest.mark.parametrize("binary", [True, False])
def test_names_keep_their_folders_spaces_and_dots(tmp_path, binary):
    camera = toy.cameras()["view_0"]
    toy.write_colmap(tmp_path / "sparse", {"a\\café 1.2.PNG": camera, "b/café 1.2.PNG": camera}, binary)
    for side in "ab":
        (tmp_path / "images" / side).mkdir(parents=True)
        Image.fromarray(toy.photo_of(camera).numpy()).save(tmp_path / "images" / side / "café 1.2.PNG")
    assert set(read_capture(tmp_path).photos) == {"a/café 1.2", "b/café 1.2"}


@pytest.mark.parametrize("name", ["cameras.bin", "images.bin"])
def test_a_model_cut_off_anywhere_is_named(tmp_path, name):
    path = toy.write_capture(tmp_path) / "sparse/0" / name
    whole = path.read_bytes()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(ls.InputError, match=f"{name}: the file is cut off"):
            read_capture(tmp_path)


def test_an_unknown_lens_says_what_to_do(tmp_path):
    toy.write_colmap(tmp_path, {"a.png": toy.cameras()["view_0"]}, model=("FOV", 7), distortion=[0.1])
    with pytest.raises(ls.InputError, match="FOV is not supported.*image_undistorter"):
        read_capture(tmp_path)


def test_a_missing_photo_keeps_its_camera(tmp_path, caplog):
    (toy.write_capture(tmp_path) / "images/view_1.png").unlink()
    capture = read_capture(tmp_path)
    assert set(capture.cameras) - set(capture.photos) == {"view_1"}
    assert "1 of the 5 posed photos are missing" in caplog.text


def test_a_large_photo_is_reduced_with_its_camera(tmp_path):
    large = toy.cameras()["view_0"].resized(512, 384)
    Image.fromarray(toy.photo_of(large).numpy()).save(toy.write_capture(tmp_path) / "images/view_0.png")
    photo = read_capture(tmp_path).photos["view_0"]
    assert (photo.camera.width, photo.load(256).pixels.shape) == (512, (192, 256, 3))
    assert_shows_the_toy(photo.load(256))


def test_a_cropped_photo_is_refused(tmp_path):
    Image.new("RGB", (128, 128)).save(toy.write_capture(tmp_path) / "images/view_0.png")
    with pytest.raises(ls.InputError, match="view_0.png: the photo is 128x128, but its camera is 128x96"):
        read_capture(tmp_path)


@pytest.mark.parametrize("posed_as_stored", [True, False])
@pytest.mark.parametrize(("orientation", "turns"), [(6, 1), (3, 2), (8, 3)])
def test_exif_rotation_gives_the_upright_view_however_it_was_posed(
    tmp_path, orientation, turns, posed_as_stored
):
    upright = stored = toy.cameras()["view_0"]
    for _ in range(4 - turns):
        stored = stored.turned()
    toy.write_colmap(tmp_path / "sparse/0", {"a.jpg": stored if posed_as_stored else upright})
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    (tmp_path / "images").mkdir()
    Image.fromarray(np.rot90(toy.photo_of(upright).numpy(), turns)).save(
        tmp_path / "images/a.jpg", exif=exif, quality=98, subsampling=0
    )

    picture = read_capture(tmp_path).photos["a"].load(1000)
    torch.testing.assert_close([picture.camera.viewmat, picture.camera.K], [upright.viewmat, upright.K])
    assert_shows_the_toy(picture)


def test_distortion_follows_opencvs_formulas():
    x, y, (k1, k2, p1, p2) = 0.3, -0.4, (-0.2, 0.05, 0.01, -0.02)
    r2, point = x * x + y * y, torch.tensor([x, y])
    gain = 1 + k1 * r2 + k2 * r2**2
    expected = [
        x * gain + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
        y * gain + 2 * p2 * x * y + p1 * (r2 + 2 * y * y),
    ]
    assert Lens((k1, k2), tangential=(p2, p1)).distort(point).tolist() == pytest.approx(expected)
    angle = np.arctan(0.5)
    torch.testing.assert_close(
        Lens((k1,), fisheye=True).distort(point), point * angle * (1 + k1 * angle**2) / 0.5
    )


def test_a_turned_camera_keeps_its_distortion():
    camera = replace(toy.cameras()["view_0"], lens=Lens((0.1,), tangential=(0.03, -0.05)))
    x, y = camera.in_photo(torch.tensor([20.0, 30])).tolist()
    assert camera.turned().in_photo(torch.tensor([96 - 30.0, 20])).tolist() == pytest.approx([96 - y, x])


def test_a_distorted_photo_is_straightened(tmp_path):
    camera, distortion = toy.cameras()["view_0"], [0.6, 0.1, 0.03, -0.04]
    toy.write_colmap(tmp_path / "sparse/0", {"a.png": camera}, model=("OPENCV", 4), distortion=distortion)
    # The photo is made the other way round from how it is read: by solving for each of its pixels' rays.
    bent = replace(camera, lens=Lens((0.6, 0.1), tangential=(-0.04, 0.03)))
    places = camera.pixel_centres()
    for _ in range(60):
        places = places + 0.4 * (camera.pixel_centres() - bent.in_photo(places))
    grid = places / torch.tensor([64, 48]) - 1
    photo = torch.nn.functional.grid_sample(
        toy.photo_of(camera).permute(2, 0, 1)[None].float(), grid[None], align_corners=False
    )
    (tmp_path / "images").mkdir()
    Image.fromarray(photo[0].permute(1, 2, 0).byte().numpy()).save(tmp_path / "images/a.png")

    picture = read_capture(tmp_path).photos["a"].load(1000)
    assert_shows_the_toy(picture)
    assert picture.valid[48, 64] and not picture.valid[0, 0]


def test_labels_pair_with_views_by_name(tmp_path):
    labels = read_labels(toy.write_labels(tmp_path / "labels", "frame_09001"))
    assert labelled_views(labels, ["frame_00001", "frame_09001"]) == {"frame_09001"}
    with pytest.raises(ls.InputError, match="frame_09001.json: .* no views of that name"):
        labelled_views(labels, ["frame_00001"])
    with pytest.raises(ls.InputError, match="no label files"):
        read_labels(tmp_path)


def test_a_real_model_with_two_cameras():
    capture = read_capture(real("lerf_mini/teatime"))
    assert {(c.width, c.height) for c in capture.cameras.values()} == {(488, 360), (480, 270)}
    assert len(capture.photos) == 129
