"""Splat files as they really come, and seeded damage to every kind of file that we parse ourselves."""

import gzip
import json
import random
import resource
import shutil
import signal
import struct
import zipfile
from contextlib import suppress
from dataclasses import replace

import gsplat
import numpy as np
import pytest
import torch

import langsplat_st as ls
from langsplat_st.building.settings import load_settings
from langsplat_st.capture.capture import read_capture
from langsplat_st.capture.labels import read_labels
from langsplat_st.formats.splat_files import SUFFIXES
from langsplat_st.render.renderer import Renderer
from tests import toy
from tests.formats.test_other_formats import forged, made
from tests.formats.test_ply import assert_same, raw_splats, rewritten


@pytest.fixture
def clean(tmp_path):
    ls.save_splats(toy.splats(), tmp_path / "clean.ply")
    return tmp_path / "clean.ply"


def picture(splats):
    return Renderer(splats, torch.device("cpu")).color(toy.cameras()["view_0"], None, None)


def with_header(path, change):
    header, end, body = path.read_bytes().partition(b"end_header\n")
    (other := path.with_name("Mön jardin v1.2.PLY")).write_bytes(change(header + end) + body)
    return ls.load_splats(other)


@pytest.mark.parametrize(
    "change",
    [
        lambda header: header.replace(b"element", "comment Créé par 掃描\nobj_info x\nelement".encode()),
        lambda header: header.replace(b"\n", b"\r\n"),
        lambda header: header.replace(
            b"end_header", b"element face 0\nproperty list uchar int vertex_indices\nend_header"
        ),
    ],
    ids=["comments", "CRLF", "no faces"],
)
def test_headers(clean, change):
    assert_same(with_header(clean, change), ls.load_splats(clean))


@pytest.mark.parametrize("mark", [b"SplatRenderMode: mip", b"postshot.anti_aliasing=1"])
def test_a_scene_marked_as_antialiased_is_drawn_and_saved_so(clean, mark):
    splats = with_header(clean, lambda header: header.replace(b"element", b"comment " + mark + b"\nelement"))
    assert picture(splats).sum() < 0.99 * picture(toy.splats()).sum()
    ls.save_splats(splats, clean)
    assert ls.load_splats(clean).antialiased


def test_flat_files_have_a_third_scale_of_zero(clean):
    splats = ls.load_splats(
        rewritten(clean, lambda rows: rows[[n for n in rows.dtype.names if n not in ("scale_2", "nx")]])
    )
    flat = replace(toy.splats(), scales=toy.splats().scales * torch.tensor([1, 1, 0]))
    assert_same(splats, flat)
    assert picture(splats).max() > 0.9


@pytest.mark.parametrize("text", [False, True])
def test_infinite_logits_are_kept_and_broken_rows_are_counted_and_keep_their_places(clean, caplog, text):
    def spoiled(rows):
        rows["opacity"][:2], rows["scale_0"][2] = (np.inf, -np.inf), -np.inf
        rows["x"][10], rows["y"][11], rows["f_dc_0"][12], rows["opacity"][13] = np.nan, np.inf, np.nan, np.nan
        return rows

    splats, expected = ls.load_splats(rewritten(clean, spoiled, text=text)), toy.splats()
    assert "4 of its 432 Gaussians" in caplog.text
    expected.opacities[0], expected.opacities[[1, 10, 11, 12, 13]], expected.scales[2, 0] = 1, 0, 0
    torch.testing.assert_close(picture(splats), picture(expected))
    assert torch.equal(splats.means[14:], expected.means[14:])


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("contents", "cause"),
    [(b"", "empty"), (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS")],
)
def test_what_is_no_file_at_all(tmp_path, suffix, contents, cause):
    (tmp_path / f"a{suffix}").write_bytes(contents)
    with pytest.raises(ls.InputError, match=f"a{suffix}: .*{cause}"):
        ls.load_splats(tmp_path / f"a{suffix}")


@pytest.mark.parametrize(
    ("count", "degree", "padding", "cause"),
    [
        (10**6, 0, 100, "cut off"),
        (2**32 - 1, 0, 0, "limit is"),
        (10**8, 3, 0, "past the limit"),
        (1, 0, 2**22, "past the limit"),
    ],
)
def test_an_spz_that_claims_or_unpacks_too_much(tmp_path, count, degree, padding, cause):
    (tmp_path / "a.spz").write_bytes(
        gzip.compress(struct.pack("<4sIIBBBB", b"NGSP", 3, count, degree, 12, 0, 0) + bytes(padding))
    )
    with pytest.raises(ls.InputError, match=f"a.spz: .*{cause}"):
        ls.load_splats(tmp_path / "a.spz")


def test_a_sog_that_unpacks_too_much(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.sog", "w", zipfile.ZIP_DEFLATED) as bundle:
        bundle.writestr("meta.json", b" " * 2**25)
    with pytest.raises(ls.InputError, match="a.sog: .*past the limit"):
        ls.load_splats(tmp_path / "a.sog")


@pytest.mark.parametrize("name", ["a.ply", "a.glb"])
def test_a_write_that_runs_out_of_room_names_the_file_and_leaves_the_old_one(tmp_path, name):
    (tmp_path / name).write_bytes(b"old")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(ls.InputError, match=f"{name}: cannot be written .File too large"):
            ls.save_splats(made(), tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_labels_and_presets_saved_on_windows(tmp_path):
    (label,) = toy.write_labels(tmp_path / "labels", "view_0").iterdir()
    data, (expected,) = json.loads(label.read_text()), read_labels(label.parent)
    data["info"]["name"] = "images\\view_0.JPG"
    label.write_text(json.dumps(data, indent=1), encoding="utf-8-sig", newline="\r\n")
    (found,) = read_labels(label.parent)
    assert (found.queries, found.view_among(toy.cameras())) == (expected.queries, "view_0")
    (tmp_path / "my.toml").write_text("[views]\ncount = 3\n", encoding="utf-8-sig", newline="\r\n")
    assert load_settings(str(tmp_path / "my.toml")).views.count == 3


def damaged(data, seed):
    """Cut short, or with a few bytes changed; mostly near the start, where the headers are."""
    chance, data = random.Random(seed), bytearray(data)
    if seed % 4 == 0:
        return data[: chance.randrange(len(data))]
    for _ in range(chance.randint(1, 3)):
        reach = chance.choice([32, 2000, len(data)])
        data[chance.choice([1, 1, -1]) * chance.randrange(min(reach, len(data)))] = chance.choice(
            [0, 255, *b"0159-", chance.randrange(256)]
        )
    return data


@pytest.mark.parametrize(
    "kind", ["ply", "compressed.ply", "splat", "2.spz", "3.spz", "4.spz", "sog", "glb", "gltf"]
)
def test_a_damaged_splat_file_gives_sound_splats_or_a_message_that_names_it(tmp_path, kind):
    path, splats = tmp_path / f"a.{kind}", made(20, 1)
    if kind in ("ply", "glb", "gltf"):
        ls.save_splats(splats, path)
    elif kind == "compressed.ply":
        gsplat.export_splats(**raw_splats(20, 1), format="ply_compressed", save_to=str(path))
    else:
        version, _, suffix = kind.rpartition(".")
        shutil.move(forged(tmp_path, suffix, splats, spz_version=int(version or 3)), path)
    whole, refused = path.read_bytes(), 0
    for seed in range(300):
        path.write_bytes(damaged(whole, seed))
        try:
            loaded = ls.load_splats(path)
            assert all(
                len(values) == len(loaded) and values.isfinite().all()
                for values in (*loaded.geometry, loaded.sh)
            )
        except ls.InputError as error:
            assert str(error).startswith(f"{path}: ")
            refused += 1
    assert refused > 50


@pytest.mark.parametrize(
    "name", [f"{part}.{suffix}" for part in ("cameras", "images", "points3D") for suffix in ("bin", "txt")]
)
def test_a_damaged_colmap_model_gives_a_capture_or_a_message(tmp_path, name):
    folder = toy.write_capture(tmp_path / "capture", count=2, binary=name.endswith("bin"))
    path, opened = folder / "sparse" / "0" / name, 0
    whole = path.read_bytes()
    for seed in range(100):
        path.write_bytes(damaged(whole, seed))
        with suppress(ls.InputError):
            capture = read_capture(folder)
            assert len({len(part) for part in capture.read_points()}) == 1
            assert all(
                camera.viewmat.isfinite().all() and camera.K.isfinite().all()
                for camera in capture.cameras.values()
            )
            opened += 1
    assert opened < 100


def test_a_damaged_transforms_file_gives_a_capture_or_a_message(tmp_path):
    folder = toy.write_capture(tmp_path / "capture", count=1)
    shutil.rmtree(folder / "sparse")
    frame = {"file_path": "images/view_0.png", "transform_matrix": np.eye(4).tolist()}
    whole = json.dumps(
        {"fl_x": 100, "fl_y": 100, "cx": 64, "cy": 48, "w": 128, "h": 96, "k1": 0.01, "frames": [frame]}
    ).encode()
    opened = 0
    for seed in range(500):
        (folder / "transforms.json").write_bytes(damaged(whole, seed))
        with suppress(ls.InputError):
            assert all(camera.viewmat.isfinite().all() for camera in read_capture(folder).cameras.values())
            opened += 1
    assert 0 < opened < 500
