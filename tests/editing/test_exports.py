"""Each export shows the edits, in a reader that is not ours."""

import csv
import json
import sys

import numpy as np
import openpyxl
import pygltflib
import pytest
import torch
from PIL import Image
from plyfile import PlyData

import langsplat_st as ls
from langsplat_st.geometry.rotations import rotations
from tests import toy
from tests.editing.house import ID

NAME = '=HYPERLINK("http://example.com") 椅子'
LISTED = {NAME, "dining table", "table lamp", "bed", "floor lamp", "painting"}


@pytest.fixture
def export(scene, folder, command, tmp_path):
    scene.rename(ID["stove"], NAME)
    scene.remove(ID["sofa"])
    scene.move(ID["bed"], (0.2, 0.4, 0), 30)
    scene.set_scale(2)

    def run(name):
        result = json.loads(command("export", folder, "-o", tmp_path / name, "--json").out)
        assert (result["things"], result["scale"], result["scale_is_estimate"]) == (6, 2, False)
        assert "already exists" in command("export", folder, "-o", tmp_path / name).status
        return tmp_path / name

    return run


def test_xlsx(export, scene, tmp_path):
    book = openpyxl.load_workbook(export("a.xlsx"))
    header, *rows = book["Things"].values
    rows = {row[1]: dict(zip(header, row, strict=True)) for row in rows}
    assert set(rows) == LISTED and len(book["Things"]._images) == 6
    assert (rows["bed"]["Room"], rows["bed"]["Length (m)"]) == ("bedroom", pytest.approx(4.2, abs=0.1))
    assert {cell.data_type for sheet in book for row in sheet for cell in row} <= {"s", "n"}
    assert not any(cell.hyperlink for row in book["Things"] for cell in row)
    assert ("bedroom", "bed", 1) in book["Counts"].values
    scene.undo()
    ls.export(scene, tmp_path / "b.xlsx")
    assert openpyxl.load_workbook(tmp_path / "b.xlsx")["Things"]["E1"].value == "Length (m, estimated)"


def test_a_workbook_has_real_photos_even_once_the_capture_is_gone(built, capture, tmp_path):
    capture.rename(tmp_path / "moved")
    scene = ls.Scene.open(built)
    for name in toy.SQUARES:
        scene.rename(scene.query(name).instances[0], name)
    sheet = openpyxl.load_workbook(*ls.export(scene, tmp_path / "a.xlsx"))["Things"]
    assert sheet["E1"].value == "Length (file's units)"
    for row, image in zip(list(sheet.values)[1:], sheet._images, strict=True):
        reds = np.array(Image.open(image.ref), int)
        assert (
            row[-1] == "photo"
            and (reds[..., list(toy.SQUARES).index(row[1])] - reds.mean(2) > 100).mean() > 0.03
        )


def test_ply(export, scene):
    vertices = PlyData.read(path := export("a.ply"))["vertex"]
    names = {
        thing["id"]: thing["name"]
        for thing in json.loads(path.with_suffix(".things.json").read_bytes())["things"]
    }
    assert set(names.values()) == LISTED | {"floor", "wall", "ceiling"} and set(vertices["thing_id"]) == set(
        names
    )
    assert set(vertices["thing_id"][vertices["made_up"] > 0]) <= {
        id for id, n in names.items() if n in ("floor", "wall")
    }
    assert vertices["y"][vertices["thing_id"] == ID["bed"]].mean() == pytest.approx(1.8 + 0.4, abs=0.01)


def test_glb(export, scene):
    gltf = pygltflib.GLTF2().load(path := export("a.glb"))
    nodes = {node.name: node for node in gltf.nodes}
    assert set(nodes) == LISTED | {"floor", "wall", "ceiling"} and gltf.scenes[0].extras == {
        "units": "metres"
    }
    lamp = nodes["table lamp"]
    places = gltf.accessors[gltf.meshes[lamp.mesh].primitives[0].attributes.POSITION]
    assert [*places.min, *places.max] == pytest.approx([-0.3, 0, -0.3, 0.3, 0.9, 0.3], abs=0.01)
    assert (
        lamp.translation[1] == pytest.approx(2 * 0.83, abs=0.02)
        and lamp.extras["rests_on"] == ID["dining table"]
    )
    assert len(ls.load_splats(path)) == len(scene.staged())


def test_usdz(export, scene):
    pytest.importorskip("pxr")
    from pxr import Usd, UsdGeom, UsdPhysics, UsdSemantics, UsdValidation, UsdVol

    stage = Usd.Stage.Open(str(export("a.usdz")))
    validators = UsdValidation.ValidationRegistry().GetOrLoadAllValidators()
    assert [error.GetMessage() for error in UsdValidation.ValidationContext(validators).Validate(stage)] == []
    assert (UsdGeom.GetStageUpAxis(stage), UsdGeom.GetStageMetersPerUnit(stage)) == ("Y", 1)
    prims = {
        UsdSemantics.LabelsAPI(p, "class").GetLabelsAttr().Get()[0]: p
        for p in stage.GetDefaultPrim().GetChildren()
    }
    assert set(prims) == LISTED | {"floor", "wall", "ceiling"}
    field, collider = (
        UsdVol.ParticleField3DGaussianSplat(prims["bed"].GetChild("splats")),
        prims["bed"].GetChild("collider"),
    )
    points, own = np.array(field.GetPositionsAttr().Get()), scene.split([scene.thing(ID["bed"])])[0]
    assert len(points) == len(own) and len(
        field.GetRadianceSphericalHarmonicsCoefficientsAttr().Get()
    ) == 4 * len(own)
    assert field.GetScalesAttr().Get()[0][0] == pytest.approx(2 * float(own.scales[0, 0]))

    # Seen in a Gaussian's own axes, the way to another is as it was.
    turn = field.GetOrientationsAttr().Get()[0]
    axes = rotations(torch.tensor([[turn.real, *turn.imaginary]]))[0]
    wanted = 2 * (own.means[-1] - own.means[0]) @ rotations(own.quats[:1])[0]
    torch.testing.assert_close(torch.from_numpy(points[-1] - points[0]) @ axes, wanted, atol=1e-3, rtol=0)
    to_cube = np.array(UsdGeom.Xformable(collider).GetLocalTransformation().GetInverse())
    assert collider.HasAPI(UsdPhysics.CollisionAPI)
    assert np.abs(points @ to_cube[:3, :3] + to_cube[3, :3]).max(0) == pytest.approx([0.5] * 3, abs=0.03)


def test_a_missing_extra_and_an_unknown_format_are_named(folder, command, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pxr", None)
    monkeypatch.delitem(sys.modules, "langsplat_st.exporting.usd", raising=False)
    assert "`usd` extra" in command("export", folder, "-o", tmp_path / "a.usdz").status
    assert ".xlsx, .ply" in command("export", folder, "-o", tmp_path / "a.obj").status
    assert [path.name for path in tmp_path.iterdir()] == ["house"]


def test_the_table_has_rooms_and_metres_and_names_stay_text(export, scene, folder, command, tmp_path):
    scene.rename(ID["dining table"], "@table")
    assert command("inventory", folder, "-o", tmp_path / "list").status == 0
    rows = {
        r["name"]: r
        for r in csv.DictReader((tmp_path / "list/inventory.csv").read_text("utf-8-sig").splitlines())
    }
    assert f"'{NAME}" in rows and rows["table lamp"]["rests_on"].startswith("'@table")
    assert [rows["bed"][key] for key in ("room", "height_m", "metres_are")] == ["bedroom", "1.000", "set"]
