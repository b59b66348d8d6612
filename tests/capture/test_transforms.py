"""transforms.json, as nerfstudio and instant-ngp write it, and reduced copies of photos."""

import json
import math
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from plyfile import PlyData, PlyElement

import langsplat_st as ls
from langsplat_st.capture.capture import read_capture
from tests import toy
from tests.capture.test_capture import assert_shows_the_toy, assert_toy_cameras
from tests.data import real


def write_transforms(folder, path="images/{}.png", encoding="utf-8", **top):
    """The toy capture, with its COLMAP model moved to where nerfstudio keeps it."""
    toy.write_capture(folder)
    shutil.move(folder / "sparse", folder / "colmap/sparse")
    frames = []
    for name, camera in reversed(toy.cameras().items()):
        matrix = camera.viewmat.inverse() @ torch.diag(torch.tensor([1.0, -1, -1, 1]))
        size = {
            "w": float(camera.width),
            "h": camera.height,
            "cx": camera.K[0, 2].item(),
            "cy": camera.K[1, 2].item(),
        }
        frames.append(
            {"file_path": path.format(name), "transform_matrix": matrix.tolist(), "fl_y": 104, **size}
        )
    (folder / "transforms.json").write_text(
        json.dumps({"fl_x": 100, "fl_y": 7, "frames": frames} | top), encoding
    )
    return folder


@pytest.mark.parametrize(
    "path",
    ["images/{}.png", "./images/{}", ".\\images\\{}.png", "C:\\mine\\photos\\{}.JPG", "/home/me/{}.png"],
)
def test_poses_and_photos_are_found_however_the_paths_are_written(tmp_path, path):
    capture = read_capture(write_transforms(tmp_path, path, "utf-8-sig"))
    assert_toy_cameras(capture)
    assert len(capture.photos) == 5


def test_a_field_of_view_alone_is_enough(tmp_path):
    frames = [{"file_path": "images/view_0", "transform_matrix": torch.eye(4).tolist()}]
    write_transforms(tmp_path, frames=frames, fl_x=None, fl_y=None, camera_angle_x=2 * math.atan(0.5))
    assert read_capture(tmp_path).cameras["view_0"].K.tolist() == [[128, 0, 64], [0, 128, 48], [0, 0, 1]]


def test_points_come_from_the_cloud_or_else_from_colmap_moved_into_place(tmp_path):
    swap = [[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, -1, 0]]
    write_transforms(tmp_path, ply_file_path="cloud.ply", applied_transform=swap)
    torch.testing.assert_close(
        read_capture(tmp_path).read_points()[0], toy.splats().means[:, [1, 0, 2]] * torch.tensor([1, 1, -1])
    )
    point = np.array([(1, 2, 3, 255, 0, 0)], [*((c, "f4") for c in "xyz"), *((c, "u1") for c in toy.SQUARES)])
    PlyData([PlyElement.describe(point, "vertex")]).write(tmp_path / "cloud.ply")
    assert [part.tolist() for part in read_capture(tmp_path).read_points()] == [[[1, 2, 3]], [[1, 0, 0]]]


@pytest.mark.parametrize(
    ("top", "cause"),
    [
        ({"camera_model": "EQUIRECTANGULAR"}, "EQUIRECTANGULAR is not supported"),
        ({"frames": [{"file_path": "a"}]}, "frames.0.transform_matrix"),
        (
            {"frames": [{"file_path": "images/view_0", "transform_matrix": [[0] * 4] * 4}]},
            "pose of images/view_0",
        ),
        ({"frames": []}, "none of the photos"),
        ({"k1": math.nan}, "k1"),
    ],
)
def test_what_does_not_fit_is_named(tmp_path, top, cause):
    with pytest.raises(ls.InputError, match=f"transforms.json: .*{cause}"):
        read_capture(write_transforms(tmp_path, **top))


def test_reduced_copies_stand_in_for_photos_and_stray_files_do_not_matter(tmp_path):
    large = {f"{n}.jpg": c.resized(2 * c.width, 2 * c.height) for n, c in toy.cameras().items()}
    toy.write_colmap(toy.write_capture(tmp_path) / "sparse/0", large)
    (tmp_path / "images").rename(tmp_path / "images_2")
    for stray in ("Thumbs.db", "._view_0.png", "view_0.txt"):
        (tmp_path / "images_2" / stray).write_text("stray")
    Image.new("RGB", (9, 9)).save(tmp_path / "images_2/unposed.png")
    capture = read_capture(tmp_path)
    picture = capture.photos["view_0"].load(1000)
    assert (len(capture.photos), capture.cameras["view_0"].width, picture.camera.width) == (5, 256, 128)
    assert_shows_the_toy(picture)


def test_a_real_file_with_distortion_and_missing_photos():
    capture = read_capture(real("formats/nerfstudio_bear"))
    assert (len(capture.cameras), len(capture.photos), len(capture.read_points()[0])) == (96, 6, 0)
    assert capture.cameras["frame_00001"].lens.bends
