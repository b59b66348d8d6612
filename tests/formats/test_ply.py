"""Splat PLY, plain and compressed."""

import gsplat
import numpy as np
import pytest
import torch
from numpy.lib import recfunctions
from plyfile import PlyData, PlyElement

import langsplat_st as ls
from tests.data import real


def raw_splats(count=700, degree=2):
    generator = torch.Generator().manual_seed(0)
    shapes = {"means": (3,), "scales": (3,), "quats": (4,), "opacities": (), "sh0": (1, 3)}
    shapes["shN"] = ((degree + 1) ** 2 - 1, 3)
    return {
        name: torch.randn(count, *shape, generator=generator).clamp(-3, 3) for name, shape in shapes.items()
    }


@pytest.fixture
def plain(tmp_path):
    """Written by gsplat, so that reading is not only checked against our own writing."""
    gsplat.export_splats(**raw_splats(), save_to=str(tmp_path / "plain.ply"))
    return tmp_path / "plain.ply"


def assert_same(a, b):
    torch.testing.assert_close([*a.geometry, a.sh], [*b.geometry, b.sh])


def rewritten(path, change=lambda rows: rows, **options):
    rows = recfunctions.repack_fields(change(np.array(PlyData.read(path)["vertex"].data)))
    PlyData([PlyElement.describe(rows, "vertex")], **options).write(path.with_name("rewritten.PLY"))
    return path.with_name("rewritten.PLY")


def test_values_are_activated_and_harmonics_are_by_coefficient_then_channel(plain):
    raw = raw_splats()
    sh = torch.cat([raw["sh0"], raw["shN"]], dim=1)
    assert_same(
        ls.load_splats(plain),
        ls.Splats(raw["means"], raw["quats"], raw["scales"].exp(), raw["opacities"].sigmoid(), sh),
    )


@pytest.mark.parametrize(
    "variant",
    [
        {"change": lambda rows: rows[sorted(rows.dtype.names, reverse=True)]},
        {"change": lambda rows: rows.astype([(name, "f8") for name in rows.dtype.names])},
        {"text": True, "comments": ["made by hand"]},
        {"byte_order": ">"},
    ],
    ids=["reordered", "doubles", "ascii", "big-endian"],
)
def test_properties_are_found_by_name_in_any_encoding(plain, variant):
    assert_same(ls.load_splats(rewritten(plain, **variant)), ls.load_splats(plain))


def test_saving_keeps_everything_and_other_properties_too(plain, tmp_path):
    labels = np.arange(700, dtype=np.int32)
    splats = ls.load_splats(
        rewritten(plain, lambda rows: recfunctions.append_fields(rows, "label", labels, usemask=False))
    )
    splats.opacities[:2], splats.scales[0] = torch.tensor([0.0, 1.0]), 0
    ls.save_splats(splats, tmp_path / "saved.ply")
    again = ls.load_splats(tmp_path / "saved.ply")
    assert_same(again, splats)
    np.testing.assert_array_equal(again.extras["label"], labels, strict=True)
    assert np.isfinite(PlyData.read(tmp_path / "saved.ply")["vertex"]["opacity"]).all()


def test_a_file_of_no_gaussians(tmp_path):
    nothing = ls.Splats(*(torch.zeros(0, *shape) for shape in ((3,), (4,), (3,), (), (4, 3))))
    ls.save_splats(nothing, tmp_path / "none.ply")
    assert_same(ls.load_splats(tmp_path / "none.ply"), nothing)


@pytest.mark.parametrize("degree", [0, 3])
def test_compressed_files_are_read_to_within_their_steps(tmp_path, degree):
    raw = raw_splats(degree=degree)
    gsplat.export_splats(
        **raw_splats(degree=degree), format="ply_compressed", save_to=str(tmp_path / "c.ply")
    )
    splats = ls.load_splats(tmp_path / "c.ply")
    rows = torch.cdist(splats.means, raw["means"]).argmin(1)  # the exporter reorders them
    assert len(rows.unique()) == 700

    def assert_within_half_a_step(actual, expected, span, steps):
        torch.testing.assert_close(actual, expected[rows], rtol=0, atol=0.501 * span / steps)

    assert_within_half_a_step(splats.means, raw["means"], 6, 1023)
    assert_within_half_a_step(splats.scales.log(), raw["scales"], 6, 1023)
    assert_within_half_a_step(splats.opacities, raw["opacities"].sigmoid(), 1, 255)
    assert_within_half_a_step(splats.sh[:, :1], raw["sh0"], 6, 255)
    assert_within_half_a_step(splats.sh[:, 1:], raw["shN"], 8, 256)
    assert (splats.quats * torch.nn.functional.normalize(raw["quats"][rows])).sum(1).abs().min() > 1 - 1e-5


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:-100], "cut off"),
        (lambda data: data[:60], "cut off"),
        (lambda data: b"\xff\xd8\xff\xe0" * 99, "not a PLY"),
        (lambda data: data.replace(b"vertex 700", b"vertex 70000000000"), "cut off"),
        (lambda data: data.replace(b"rot_3", b"other"), "lacks rot_3"),
        (lambda data: data.replace(b"f_rest_23", b"other"), "23 f_rest"),
        (lambda data: data.replace(b"opacity", b"a").replace(b"scale_", b"b"), "point cloud"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(plain, damage, cause):
    plain.write_bytes(damage(plain.read_bytes()))
    with pytest.raises(ls.InputError, match=f"plain.ply: .*{cause}"):
        ls.load_splats(plain)


def test_a_missing_file(tmp_path):
    with pytest.raises(ls.InputError, match="nowhere.ply: no such file"):
        ls.load_splats(tmp_path / "nowhere.ply")


def test_a_real_compressed_scene():
    splats = ls.load_splats(real("splats/apartment.compressed.ply"))
    assert splats.sh.shape == (746_932, 1, 3)
    assert all(values.isfinite().all() for values in splats.geometry)
