""".splat, SPZ, SOG and glTF, against other tools' writing and reading."""

import json
import math
import struct
import zipfile
from dataclasses import replace

import gaussforge
import gsplat
import numpy as np
import pygltflib
import pytest
import torch
from torch.nn.functional import normalize

import langsplat_st as ls
from langsplat_st.formats import frames
from langsplat_st.formats.gltf.document import EXTENSION
from langsplat_st.geometry.splats import SH_DC, sh_from_rgb
from langsplat_st.raster import twin
from tests.data import real
from tests.formats.test_ply import assert_same, raw_splats
from tests.raster.scenes import assert_same_picture, random_case


def made(count=200, degree=3):
    raw = raw_splats(count, degree)
    sh = torch.cat([raw["sh0"] / 2, raw["shN"] / 4], dim=1)
    return ls.Splats(
        raw["means"], normalize(raw["quats"]), (raw["scales"] - 3).exp(), raw["opacities"].sigmoid(), sh
    )


def forged(folder, kind, splats=None, **options):
    """`splats`, as GaussForge writes them."""
    ls.save_splats(splats or made(), folder / "made.ply")
    path = folder / f"forged.{kind}"
    path.write_bytes(
        gaussforge.GaussForge().convert((folder / "made.ply").read_bytes(), "ply", kind, **options)["data"]
    )
    return path


def assert_near(actual, expected, place, turn, log_scale, color):
    """Within each format's steps, in any order of rows."""
    actual = actual.picked(torch.cdist(expected.means, actual.means).argmin(1))
    assert (actual.means - expected.means).abs().max() < place
    assert (normalize(actual.quats) * expected.quats).sum(1).abs().min() > math.cos(turn)
    assert (actual.scales / expected.scales).log().abs().max() < log_scale
    assert (actual.opacities - expected.opacities).abs().max() < 1.01 / 255
    assert (actual.sh - expected.sh[:, : actual.sh.shape[1]]).abs().max() < color


def test_splat(tmp_path):
    raw = raw_splats(200, 0) | {"sh0": made().sh[:, :1], "scales": made().scales.log()}
    gsplat.export_splats(**raw, format="splat", save_to=str(tmp_path / "a.splat"))
    assert_near(ls.load_splats(tmp_path / "a.splat"), made(), 1e-6, 2 / 128, 1e-5, 1.01 / 255 / SH_DC)


@pytest.mark.parametrize("version", [2, 3, 4])
def test_spz_comes_back_from_its_own_frame(tmp_path, version):
    stored = frames.transformed(made(), frames.from_frame("RUB"))  # GaussForge packs coordinates as they are
    splats = ls.load_splats(forged(tmp_path, "spz", stored, spz_version=version))
    assert splats.sh_degree == 3
    assert_near(splats, made(), 2**-12, 0.12 if version == 2 else 0.004, 1 / 31, 1.1 / 16)


def test_sog_bundled_and_in_a_folder(tmp_path):
    bundle = forged(tmp_path, "sog")
    with zipfile.ZipFile(bundle) as archive:
        archive.extractall(tmp_path / "loose")
    splats = ls.load_splats(bundle)
    for path in (tmp_path / "loose", tmp_path / "loose" / "meta.json"):
        assert_same(ls.load_splats(path), splats)
    assert splats.sh_degree == 3
    (tmp_path / "theirs.ply").write_bytes(
        gaussforge.GaussForge().convert(bundle.read_bytes(), "sog", "ply")["data"]
    )
    theirs = ls.load_splats(tmp_path / "theirs.ply")
    assert_near(splats, replace(theirs, quats=normalize(theirs.quats)), 1e-5, 1e-3, 1e-5, 1e-5)


@pytest.mark.parametrize("name", ["a.glb", "Mön jardin v1.2.GLTF"])
def test_gltf_keeps_everything(tmp_path, name):
    splats = replace(made(), extras={"label": np.arange(200, dtype=np.int32)}, antialiased=True)
    ls.save_splats(splats, tmp_path / name)
    again = ls.load_splats(tmp_path / name)
    assert_near(again, splats, 1e-30, 1e-3, 1e-30, 1e-30)
    assert (again.antialiased, again.extras["label"].tolist()) == (True, list(range(200)))


def test_another_library_reads_our_gltf_as_the_specification_says(tmp_path):
    splats = made(degree=1)
    ls.save_splats(splats, tmp_path / "a.glb")
    file = pygltflib.GLTF2().load(tmp_path / "a.glb")
    (primitive,) = file.meshes[0].primitives

    def column(name):
        view = file.bufferViews[file.accessors[getattr(primitive.attributes, name)].bufferView]
        return torch.frombuffer(
            bytearray(file.binary_blob()),
            dtype=torch.float32,
            count=view.byteLength // 4,
            offset=view.byteOffset,
        ).view(200, -1)

    flip = torch.tensor([-1.0, -1, 1])  # y is up in glTF, and down in PLY
    assert (primitive.mode, primitive.extensions[EXTENSION]["kernel"]) == (pygltflib.POINTS, "ellipse")
    assert torch.equal(column("POSITION"), splats.means * flip)
    assert torch.equal(column(f"{EXTENSION}:SCALE"), splats.scales)
    assert torch.equal(column(f"{EXTENSION}:OPACITY")[:, 0], splats.opacities)
    assert torch.equal(column(f"{EXTENSION}:SH_DEGREE_1_COEF_0"), -splats.sh[:, 1])  # which goes with y
    torch.testing.assert_close(
        twin.rotations(column(f"{EXTENSION}:ROTATION").roll(1, 1)),
        flip[:, None] * twin.rotations(splats.quats),
    )


def edited(tmp_path, change, splats=None):
    ls.save_splats(splats or made(), tmp_path / "a.gltf")
    root = json.loads((tmp_path / "a.gltf").read_text())
    change(root)
    (tmp_path / "a.gltf").write_text(json.dumps(root))
    return tmp_path / "a.gltf"


def test_gltf_nodes_place_their_splats(tmp_path):
    def nested(root):
        quarter = {
            "rotation": [0, 0.5**0.5, 0, 0.5**0.5],
            "scale": [2, 2, 2],
            "translation": [1, 0, 0],
            "children": [1],
        }
        root["nodes"] = [
            quarter,
            {"mesh": 0, "matrix": [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 3, 0, 1]},
            {"mesh": 0},
        ]
        root["scenes"][0]["nodes"] = [0, 2]

    x, y, z = made().means.T
    expected = torch.cat([torch.stack([-2 * z - 1, 2 * y - 6, 2 * x], dim=1), made().means])
    torch.testing.assert_close(ls.load_splats(edited(tmp_path, nested)).means, expected)


def test_gltf_with_a_file_beside_it_of_interleaved_quantised_values(tmp_path):
    def outside(root):
        (tmp_path / "my data.bin").write_bytes(
            b"".join(struct.pack("<4bB3x", 0, 127, 0, 0, i) for i in range(200))
        )
        root["buffers"].append({"uri": "my%20data.bin"})
        root["bufferViews"].append({"buffer": 1, "byteLength": 1600, "byteStride": 8})
        shared = {"bufferView": len(root["bufferViews"]) - 1, "normalized": True}
        root["accessors"][2] |= shared | {"componentType": 5120}
        root["accessors"][4] |= shared | {"componentType": 5121, "byteOffset": 4}

    splats = ls.load_splats(edited(tmp_path, outside))
    torch.testing.assert_close(splats.opacities, torch.arange(200) / 255)
    torch.testing.assert_close(splats.quats.abs(), torch.tensor([0.0, 1, 0, 0]).expand(200, 4))


def test_linear_gltf_colours_become_srgb(tmp_path):
    def linear(root):
        root["meshes"][0]["primitives"][0]["extensions"][EXTENSION]["colorSpace"] = "lin_rec709_display"

    grey = replace(made(), sh=sh_from_rgb(torch.full((200, 3), 0.2140)))
    assert ls.load_splats(edited(tmp_path, linear, grey)).sh.abs().max() < 1e-3


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda root: root["buffers"][0].update(uri="../made.bin"), "not in its folder"),
        (lambda root: root["meshes"][0]["primitives"][0].pop("extensions"), "mesh or a plain point cloud"),
        (lambda root: root.update(extensionsRequired=["EXT_meshopt_compression"]), "EXT_meshopt_compression"),
        (lambda root: root["accessors"][0].update(count=10**6), "cut off"),
        (lambda root: root["nodes"][0].update(children=[0]), "two parents"),
        (lambda root: root["nodes"][0].update(mesh=5), "that it lacks"),
    ],
)
def test_a_bad_gltf_is_named_with_its_cause(tmp_path, change, cause):
    (tmp_path / "made.bin").write_bytes(bytes(10**5))
    (tmp_path / "inner").mkdir()
    with pytest.raises(ls.InputError, match=f"a.gltf: .*{cause}"):
        ls.load_splats(edited(tmp_path / "inner", change))


@pytest.mark.parametrize(
    "stretch", [(2, 2, 2), (-1, 1, 1), (1, 0.5, 3)], ids=["scaled", "mirrored", "stretched"]
)
def test_moved_splats_look_the_same_to_a_camera_moved_with_them(stretch):
    case, matrix = random_case(count=200), torch.eye(4)
    matrix[:3, :3], matrix[:3, 3] = twin.rotations(case.quats[:1])[0] * torch.tensor(stretch), case.means[0]
    # Under a stretch, directions do not turn rigidly, so only plain colours can be the same.
    splats = ls.Splats(
        case.means, case.quats, case.scales, case.opacities, made(degree=3 * (stretch[2] != 3)).sh
    )
    before, after = (
        ls.rasterization(
            *s.geometry, s.sh, viewmats, case.Ks, case.width, case.height, sh_degree=s.sh_degree
        )[0][0]
        for s, viewmats in (
            (splats, case.viewmats),
            (frames.transformed(splats, matrix), case.viewmats @ matrix.inverse()),
        )
    )
    assert_same_picture(after / 3, before / 3)  # colours reach 3


@pytest.mark.parametrize("version", [3, 4])
def test_real_spz_files_are_the_same_scene_as_the_splat(version):
    splats = ls.load_splats(real("formats/minimal.splat"))
    assert_near(ls.load_splats(real(f"formats/minimal-v{version}.spz")), splats, 1e-6, math.pi, 1 / 31, 0.03)


@pytest.mark.parametrize(
    ("name", "count"),
    [("formats/minimal-v2.spz", 4), ("splats/plant.splat", 113_648), ("splats/angel.sog", 71_359)],
)
def test_real_files_open(name, count):
    assert len(ls.load_splats(real(name))) == count
