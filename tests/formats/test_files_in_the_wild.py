"""Splat files as other tools really write them."""

import gzip
import json
import shutil
import struct
import subprocess
import sys
from dataclasses import replace

import gaussforge
import numpy as np
import pytest
import torch
from plyfile import PlyData, PlyElement

import langsplat_st as ls
from langsplat_st.formats import frames
from langsplat_st.geometry.splats import SH_DC
from langsplat_st.views.outline import Outline
from langsplat_st.views.up import find_up
from tests import toy

SHAPE = {"opacity": np.log(99), **{f"scale_{i}": np.log(0.02) for i in range(3)}, "rot_0": 1.0}
SHAPE |= {f"rot_{i}": 0.0 for i in (1, 2, 3)}
ORIGIN = {"x": 0.0, "y": 0.0, "z": 0.0}
RED = {"f_dc_0": 0.5 / SH_DC, "f_dc_1": -0.5 / SH_DC, "f_dc_2": -0.5 / SH_DC}
RGB = {"red": np.uint8(255), "green": np.uint8(0), "blue": np.uint8(0)}


def write_ply(path, *rows, comments=()):
    table = np.rec.fromarrays(
        [np.array([row[name] for row in rows]) for name in rows[0]], names=list(rows[0])
    )
    PlyData([PlyElement.describe(table, "vertex")], comments=list(comments)).write(path)
    return path


def converted(ply, kind):
    return gaussforge.GaussForge().convert(ply.read_bytes(), "ply", kind)["data"]


def plain_spz(points, frame=None):
    """Version 2 without its gzip, and with nothing but positions."""
    fixed = (np.asarray(points) * 4096).round().astype("<i4").reshape(-1, 1).view(np.uint8)[:, :3]
    header = struct.pack("<4sIIBBBB", b"NGSP", 2, len(points), 0, 12, 2 * bool(frame), 0)
    other = struct.pack("<III", 0xADBE0002, 4, 7)
    extensions = other + struct.pack("<III", 0xADBE0003, 4, frame) if frame else b""
    return header + fixed.tobytes() + b"\x80" * 10 * len(points) + extensions


@pytest.mark.parametrize("by_way_of", ["a.ply", "a.glb"])
def test_survey_coordinates_and_header_comments_survive_conversion(command, tmp_path, by_way_of):
    comments = ["epsg 32632", "offsetx 500000.25"]
    rows = [{"x": 500_000.0, "y": y, "z": 100.0} | SHAPE | RED for y in (5_000_000.0, 5_000_000.2)]
    source = write_ply(tmp_path / "utm.ply", *rows, comments=comments)
    command("convert", source, tmp_path / by_way_of)
    command("convert", tmp_path / by_way_of, tmp_path / "b.ply")
    result = PlyData.read(tmp_path / "b.ply")
    assert result["vertex"]["y"].tolist() == pytest.approx([5_000_000.0, 5_000_000.2], abs=1e-6)
    assert result.comments == comments
    assert json.loads(command("info", source, "--json").out)["bounds"][1][1] == pytest.approx(
        5_000_000.2, abs=1e-6
    )


def test_mip_splattings_filter_is_applied_once(tmp_path):
    splats = ls.load_splats(write_ply(tmp_path / "a.ply", ORIGIN | SHAPE | RED | {"filter_3D": 0.02}))
    ls.save_splats(splats, tmp_path / "b.ply")
    for each in (splats, ls.load_splats(tmp_path / "b.ply")):
        assert (float(each.scales[0, 0]), float(each.opacities)) == pytest.approx((0.02828, 0.35), abs=1e-4)


@pytest.mark.parametrize(
    "row", [SHAPE | RGB, {f"scalar_{name}": value for name, value in (SHAPE | RED).items()} | RGB]
)
def test_the_dialects_of_nerfstudio_and_cloudcompare(tmp_path, row):
    splats = ls.load_splats(write_ply(tmp_path / "a.ply", ORIGIN | row))
    assert (splats.sh[0, 0] * SH_DC + 0.5).tolist() == pytest.approx([1, 0, 0], abs=1e-6)
    assert float(splats.opacities) == pytest.approx(0.99)


def test_a_camera_in_the_file_is_the_first_view_and_is_kept(command, fake_models, tmp_path):
    camera = toy.cameras()["view_4"]
    values = {
        "extrinsic": camera.viewmat.numpy(),
        "intrinsic": camera.K.numpy(),
        "image_size": np.uint32([128, 96]),
    }
    elements = {name: {name: array.ravel()} for name, array in values.items()}
    ls.save_splats(
        replace(toy.splats(), elements=elements, comments=("by SHARP", "epsg 4978")), tmp_path / "one.ply"
    )
    assert command("build", tmp_path / "one.ply", "-o", tmp_path / "scene").status == 0
    scene = ls.Scene.open(tmp_path / "scene")
    assert (255 * scene.color(scene.cameras[scene.first_view]) - toy.photo_of(camera)).abs().max() < 1
    command("extract", tmp_path / "scene", "red", "-o", tmp_path / "red.ply")
    cut = PlyData.read(tmp_path / "red.ply")
    assert [element.name for element in cut.elements] == ["vertex", *values] and cut.comments == ["epsg 4978"]


def test_logarithms_in_a_gltf_are_read_as_such_with_a_warning(tmp_path, caplog):
    ls.save_splats(replace(toy.splats(), scales=torch.full((432, 3), 0.0123)), tmp_path / "a.glb")
    data = (
        (tmp_path / "a.glb").read_bytes().replace(struct.pack("<f", 0.0123), struct.pack("<f", np.log(0.01)))
    )
    (tmp_path / "a.glb").write_bytes(data)
    assert (
        ls.load_splats(tmp_path / "a.glb").scales.numpy() == pytest.approx(0.01)
        and "logarithms" in caplog.text
    )


def test_gltf_from_a_scene_stands_upright(command, capture, fake_models, tmp_path):
    command("build", capture / "splats.ply", "-o", tmp_path / "scene", "--up", "+x", "--views", 3)
    assert command("convert", tmp_path / "scene", tmp_path / "a.glb").status == 0
    assert command("convert", capture / "splats.ply", tmp_path / "b.glb", "--up", "+x").status == 0
    for name in ("a.glb", "b.glb"):  # loading turns glTF's +y into -y
        torch.testing.assert_close(-ls.load_splats(tmp_path / name).means[:, 1], toy.splats().means[:, 0])
    command("extract", tmp_path / "scene", "blue", "-o", tmp_path / "blue.glb")
    assert float(-ls.load_splats(tmp_path / "blue.glb").means[:, 1].mean()) == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize(
    ("declared", "given", "expected"),
    [
        (None, None, [1, -2, -3]),
        (6, None, [1, 2, 3]),
        (12, None, [1, -3, 2]),
        (None, "rdf", [1, 2, 3]),
        (6, "LUF", [-1, -2, 3]),
    ],
)
@pytest.mark.parametrize("packing", [gzip.compress, bytes])
def test_an_spz_is_read_in_its_frame(tmp_path, declared, given, expected, packing):
    (tmp_path / "a.spz").write_bytes(packing(plain_spz([[1, 2, 3]], declared)))
    assert ls.load_splats(tmp_path / "a.spz", spz_frame=given).means.tolist() == [expected]


def test_photos_decide_the_frame_of_an_spz_that_does_not_say(command, capture, fake_models, tmp_path):
    for name in ("RDF", "RUB"):
        ls.save_splats(frames.transformed(toy.splats(), frames.from_frame(name)), tmp_path / "turned.ply")
        (tmp_path / "a.spz").write_bytes(converted(tmp_path / "turned.ply", "spz"))
        assert command("build", capture, "--splats", tmp_path / "a.spz", "-o", tmp_path / name).status == 0
        torch.testing.assert_close(
            ls.Scene.open(tmp_path / name).splats.means, toy.splats().means, atol=1e-3, rtol=0
        )


def test_up_is_found_in_an_spz_that_loads_upside_down(tmp_path):
    generator = torch.Generator().manual_seed(0)
    floor = (torch.rand(6000, 3, generator=generator) - 0.5) * torch.tensor([6, 0, 6])
    box = torch.rand(3000, 3, generator=generator) * torch.tensor([1, -1, 1])
    (tmp_path / "a.spz").write_bytes(plain_spz(torch.cat([floor, box])))
    splats = replace(ls.load_splats(tmp_path / "a.spz"), scales=torch.full((9000, 3), 0.02))
    assert find_up(Outline.of(splats, "")).direction.tolist() == [0, 1, 0]


def test_a_streamed_sog_gives_its_finest_level_that_is_present_or_the_one_asked_for(
    command, fake_models, tmp_path
):
    folder, counts = tmp_path / "streamed", {"1_0": 300, "1_1": 132, "2_0": 100}
    for name, count in counts.items():
        ls.save_splats(toy.splats().picked(torch.arange(count) * 432 // count), tmp_path / "part.ply")
        (tmp_path / "part.zip").write_bytes(converted(tmp_path / "part.ply", "sog"))
        shutil.unpack_archive(tmp_path / "part.zip", folder / name)
    leaves = [{"0": 3, "1": 0, "2": 2}, {"1": 1}]
    tree = {
        "children": [
            {"lods": {k: {"file": i, "offset": 0, "count": 1} for k, i in leaf.items()}} for leaf in leaves
        ]
    }
    names = [f"{name}/meta.json" for name in (*counts, "0_0")]
    (folder / "lod-meta.json").write_text(json.dumps({"filenames": names, "tree": tree}))
    assert (len(ls.load_splats(folder)), len(ls.load_splats(folder / "lod-meta.json", lod=2))) == (432, 100)
    assert "--lod can be 1, 2" in command("info", folder, "--lod", 0).status
    for source in (folder, folder / "1_0"):
        assert command("build", source, "-o", tmp_path / f"scene {source.name}", "--views", 2).status == 0


PEAK = """
import re, sys, langsplat_st as ls
def kilobytes(name): return int(re.search(name + r":\\s+(\\d+)", open("/proc/self/status").read())[1])
ls.load_splats(sys.argv[1] + "/small" + sys.argv[2])
before = kilobytes("VmRSS")
splats = ls.load_splats(sys.argv[1] + "/large" + sys.argv[2])
print(1024 * (kilobytes("VmHWM") - before) / sum(t.nbytes for t in (*splats.geometry, splats.sh)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("suffix", [".spz", ".glb", ".gltf", ".ply"])
def test_loading_peaks_under_two_and_a_half_times_the_arrays(tmp_path, suffix):
    for name, count in (("small", 20_000), ("large", 800_000)):
        if suffix == ".spz":
            header = struct.pack("<4sIIBBBB", b"NGSP", 2, count, 3, 12, 0, 0)
            (tmp_path / f"{name}.spz").write_bytes(gzip.compress(header + b"\x70" * 64 * count, 1))
        else:
            splats = replace(toy.splats().picked(torch.arange(count) % 432), sh=torch.ones(count, 16, 3))
            ls.save_splats(splats, tmp_path / f"{name}{suffix}")
    assert float(subprocess.check_output([sys.executable, "-c", PEAK, tmp_path, suffix])) < 2.5
