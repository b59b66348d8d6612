"""Captures as other tools and phones really leave them. Each must give what the clean toy capture gives."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from plyfile import PlyData, PlyElement

import langsplat_st as ls
from langsplat_st.capture.capture import read_capture
from langsplat_st.capture.opening import opened_capture
from langsplat_st.training.checkpoint import Checkpoint
from tests import toy

UTM = torch.tensor([500_000.0, 5_000_000, 100], dtype=torch.float64)


def trained(capture, **options):
    return ls.train(capture, steps=40, progress=False, **options)


@pytest.fixture(scope="module")
def clean_psnr(tmp_path_factory):
    return trained(toy.write_capture(tmp_path_factory.mktemp("clean"))).psnr


def rewrite(capture, scale=1.0, shift=0.0, colors=255):
    """Makes a transforms.json of the toy, in a world that is scaled and then shifted."""
    shutil.rmtree(capture / "sparse")
    frames = []
    for name, camera in toy.cameras().items():
        pose = camera.viewmat.double().inverse() * torch.tensor([1, -1, -1, 1])
        pose[:3, 3] = pose[:3, 3] * scale + shift
        (fx, _, cx), (_, fy, cy), _ = camera.K.tolist()
        optics = {"fl_x": fx, "fl_y": fy, "cx": cx, "cy": cy, "w": camera.width, "h": camera.height}
        frames.append({"file_path": f"images/{name}.png", "transform_matrix": pose.tolist(), **optics})
    (capture / "transforms.json").write_text(json.dumps({"frames": frames, "ply_file_path": "points.ply"}))
    write_points(capture / "points.ply", toy.splats().means.double() * scale + shift, colors)


def write_points(path, positions, brightness=255):
    colors = (brightness * torch.eye(3)).repeat_interleave(144, 0).byte()
    rows = np.rec.fromarrays([*positions.numpy().T, *colors.numpy().T], names="x,y,z,red,green,blue")
    PlyData([PlyElement.describe(rows, "vertex")]).write(path)


def change_frames(capture, change):
    data = json.loads((capture / "transforms.json").read_text())
    for frame in data["frames"]:
        change(frame)
    (capture / "transforms.json").write_text(json.dumps(data))


@pytest.mark.parametrize("world", [{"colors": 0}, {"scale": 0.002}, {"scale": 1000}, {"shift": UTM}])
def test_training_is_the_same_with_black_points_or_in_any_units_and_place(capture, clean_psnr, world):
    rewrite(capture, **world)
    assert trained(capture).psnr == pytest.approx(clean_psnr, abs=0.5)


def test_poses_whose_rotations_are_scaled_are_the_same_poses(capture):
    def scaled(frame):
        frame["transform_matrix"] = (np.array(frame["transform_matrix"]) * [1000, 1000, 1000, 1]).tolist()

    rewrite(capture)
    change_frames(capture, scaled)
    torch.testing.assert_close(
        read_capture(capture).cameras["view_1"].viewmat, toy.cameras()["view_1"].viewmat
    )


@pytest.mark.parametrize("world", [{"scale": 0.002}, {"shift": UTM}])
def test_answers_and_cut_outs_are_in_the_captures_own_coordinates(
    capture, command, fake_models, tmp_path, world
):
    rewrite(capture, **world)
    scale, shift = world.get("scale", 1), world.get("shift", 0 * UTM)
    ls.train(capture, tmp_path / "fit.ply", steps=200, progress=False)
    assert command("build", capture, "--splats", tmp_path / "fit.ply", "-o", tmp_path / "scene").status == 0
    (found,) = json.loads(command("query", tmp_path / "scene", "blue", "--json").out)["instances"]
    expected = np.array(toy.SQUARES["blue"]) * scale + shift.numpy()
    assert found["center"] == pytest.approx(expected, abs=0.1 * scale)
    assert (np.array(found["camera"]["viewmat"]) @ [*found["center"], 1])[:2] == pytest.approx(
        [0, 0], abs=0.01 * scale
    )
    command("extract", tmp_path / "scene", "blue", "-o", tmp_path / "blue.ply")
    vertex = PlyData.read(tmp_path / "blue.ply")["vertex"]
    assert [np.median(vertex[axis]) for axis in "xyz"] == pytest.approx(expected, abs=0.1 * scale)


def test_a_colmap_model_in_survey_coordinates_keeps_its_cameras_apart(capture):
    shift = torch.eye(4, dtype=torch.float64)
    shift[:3, 3] = -UTM
    cameras = {}
    for name, camera in toy.cameras().items():
        viewmat = camera.viewmat.double()
        viewmat[:3, :3] = torch.eye(3)
        cameras[f"{name}.png"] = replace(camera, viewmat=viewmat @ shift)
    toy.write_colmap(capture / "sparse/0", cameras)
    read = read_capture(capture)
    eyes = torch.stack([camera.position for camera in read.cameras.values()]).double() + UTM.new_tensor(
        read.offset
    )
    assert (eyes - UTM)[:, 0].tolist() == pytest.approx([-0.5, -0.25, 0, 0.25, 0.5], abs=1e-5)


def test_a_run_that_learns_nothing_stops_early_and_writes_nothing(capture, tmp_path):
    rewrite(capture)
    write_points(capture / "points.ply", -toy.splats().means)  # behind every camera
    with pytest.raises(ls.InputError, match="not learning: after 300 steps"):
        ls.train(capture, tmp_path / "out.ply", progress=False)
    assert not (tmp_path / "out.ply").exists()


def test_a_cut_off_checkpoint_starts_the_run_again(tmp_path, caplog):
    checkpoint = Checkpoint(tmp_path / "out.ply", "run")
    checkpoint.path.write_bytes(b"\x40" + bytes(9))
    assert checkpoint.load() == (0, {}) and "from the beginning" in caplog.text


def test_the_largest_of_colmaps_models_is_used_with_its_ply_of_points(capture):
    (capture / "sparse/0").rename(capture / "sparse/1")
    toy.write_colmap(capture / "sparse/0", {"view_0.png": toy.cameras()["view_0"]})
    (capture / "sparse/1/points3D.bin").unlink()
    write_points(capture / "sparse/1/points3D.ply", toy.splats().means)
    read = read_capture(capture)
    assert (len(read.cameras), len(read.read_points()[0])) == (5, 432)


def test_a_missing_point_cloud_is_reported(capture, caplog):
    rewrite(capture)
    (capture / "points.ply").unlink()
    assert len(read_capture(capture).read_points()[0]) == 0 and "points.ply, is missing" in caplog.text


@pytest.mark.parametrize("marked_by", ["mask_path", "masks/NAME.png.png", "masks/NAME.png", "alpha"])
def test_masked_pixels_are_not_trained_on(capture, marked_by):
    (capture / "masks").mkdir()
    for i, path in enumerate(sorted((capture / "images").iterdir())):
        image = Image.open(path).convert("RGBA")
        band = (i * image.width // 5, 0, (i + 1) * image.width // 5, image.height)
        image.paste((255, 0, 255, 0 if marked_by == "alpha" else 255), band)
        image.save(path)
        mask = Image.new("L", image.size, 255)
        mask.paste(0, band)
        if marked_by != "alpha":
            mask.save(
                capture / "masks" / (f"{path.name}.png" if marked_by.endswith("png.png") else path.name)
            )
    if marked_by == "mask_path":
        rewrite(capture)
        change_frames(
            capture, lambda frame: frame.update(mask_path=frame["file_path"].replace("images", "masks"))
        )
    splats, camera = ls.train(capture, steps=150, progress=False), toy.cameras()["view_2"]
    assert (toy.photo_of(camera, splats) / 255 - toy.photo_of(camera) / 255).square().mean() < 10**-2.6


@pytest.mark.parametrize("points", [True, False])
def test_a_cut_outs_transparent_background_is_empty_space(capture, points):
    for path in (capture / "images").iterdir():
        pixels = np.array(Image.open(path).convert("RGBA"))
        pixels[pixels[..., :3].max(2) < 20] = (255, 255, 255, 0)
        Image.fromarray(pixels).save(path)
    if not points:
        (capture / "sparse/0/points3D.bin").unlink()
    picture = read_capture(capture).photos["view_0"].load(1000)
    assert picture.valid is None and not picture.pixels[0, 0].any()


def test_nerfstudios_list_of_distortions_is_used_and_a_panorama_is_refused(capture):
    rewrite(capture)
    change_frames(capture, lambda frame: frame.update(distortion_params=[-0.3, 0.1, 0, 0, 0.01, 0.02]))
    lens = read_capture(capture).cameras["view_0"].lens
    assert (lens.radial, lens.tangential) == ((-0.3, 0.1, 0, 0), (0.02, 0.01))
    change_frames(capture, lambda frame: frame.update(latlong=True))
    with pytest.raises(ls.InputError, match="panorama"):
        read_capture(capture)


def test_colmap_4s_camera_models_are_named(capture):
    toy.write_colmap(capture / "sparse/0", {"view_0.png": toy.cameras()["view_0"]}, model=("EUCM", 16))
    with pytest.raises(ls.InputError, match="EUCM is not supported"):
        read_capture(capture)


def test_a_capture_is_found_in_a_zip_or_one_folder_down(capture, command, fake_models, tmp_path):
    assert json.loads(command("info", tmp_path, "--json").out)["cameras"] == 5
    archive = shutil.make_archive(tmp_path / "scan", "zip", tmp_path, "capture")
    assert command("build", archive, "--splats", capture / "splats.ply", "-o", tmp_path / "scene").status == 0
    assert ls.Scene.open(tmp_path / "scene").origin.source == "capture"
    shutil.copytree(capture, tmp_path / "another")
    assert "Give one of them: another, capture" in command("info", tmp_path).status


def test_unposed_photos_are_found_in_subfolders_and_as_heic(tmp_path):
    for name in ("left/0.png", "left/1.HEIC", "right/0.jpg", "right/0.heic", "masks/0.png", ".hidden/0.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (64, 48)).save(tmp_path / name)
    with opened_capture(tmp_path) as footage:
        assert [str(p.relative_to(tmp_path)) for p in footage.photos] == [
            "left/0.png",
            "left/1.HEIC",
            "right/0.jpg",
        ]


def test_a_folder_that_is_no_capture_is_described(command, tmp_path):
    for name in ("a.DNG", "b.DNG", "walk.mov"):
        (tmp_path / name).touch()
    assert "2 .dng, 1 .mov. Give a video" in command("info", tmp_path).status
