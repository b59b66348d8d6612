"""SOG version 3, from bytes whose meaning is worked out by hand."""

import json
import math

import numpy as np
import pytest
import torch
from PIL import Image

import langsplat_st as ls

CODEBOOK = (np.arange(256) / 256).tolist()


@pytest.fixture
def folder(tmp_path):
    """Three Gaussians with harmonics of degree 4. The last one's label needs a third byte."""
    centroids = np.zeros((1025, 64 * 24, 4), np.uint8)
    centroids[0, 24:48, :3], centroids[1024, 24:48, :3] = 64, 128
    images = {
        "zeros": [[[0, 0, 0, 255]] * 3],
        "quats": [[[128, 128, 128, 255], [255, 128, 128, 255], [128, 128, 64, 255]]],
        "sh0": [[[0, 0, 0, 102], [0, 0, 0, 204], [0, 0, 0, 255]]],
        "labels": [[[0, 0, 0, 255], [1, 0, 0, 255], [1, 0, 1, 255]]],
        "centroids": centroids,
        "one": [[[1, 2, 3, 0], [0, 0, 0, 51], [255, 255, 255, 255]]],
        "two": [[[0, 0x3C, 0, 0], [0, 0xC1, 7, 0], [0, 0, 0, 1]]],
    }
    for name, texels in images.items():
        Image.fromarray(np.uint8(texels)).save(tmp_path / f"{name}.webp", lossless=True, exact=True, method=0)
    meta = {
        "version": 3,
        "count": 3,
        "means": {"mins": [0, 0, 0], "maxs": [1, 1, 1], "files": ["zeros.webp"] * 2},
        "scales": {"codebook": CODEBOOK, "files": ["zeros.webp"]},
        "quats": {"files": ["quats.webp"]},
        "sh0": {"codebook": CODEBOOK, "files": ["sh0.webp"]},
        "shN": {"codebook": CODEBOOK, "files": ["centroids.webp", "labels.webp"]},
        "blind": [
            {
                "files": ["one.webp"],
                "fields": [
                    {"name": "id", "type": "u24"},
                    {"name": "heat", "type": "unorm8", "range": [10, 20]},
                ],
            },
            {
                "files": ["two.webp"],
                "fields": [{"name": "half", "type": "f16"}, {"name": "part id", "type": "u16"}],
            },
        ],
        "comments": ["Vertical Axis: z"],
    }
    (tmp_path / "meta.json").write_text(json.dumps(meta))
    return tmp_path


def test_rotations_opacities_labels_and_other_properties(folder):
    splats, half_angle = ls.load_splats(folder), math.pi / 2 * 64 / 127
    quats = [[1, 0, 0, 0], [0, 1, 0, 0], [math.cos(half_angle), 0, 0, -math.sin(half_angle)]]
    torch.testing.assert_close(splats.quats, torch.tensor(quats))
    assert splats.opacities.tolist() == [0.25, 1, 1]
    assert splats.sh_degree == 4 and splats.sh[:, 1:].mean((1, 2)).tolist() == [0, 0.25, 0.5]
    assert {name: values.tolist() for name, values in splats.extras.items()} == {
        "id": [0x030201, 0, 0xFFFFFF],
        "heat": [10, 12, 20],
        "half": [1, -2.5, 0],
        "part_id": [0, 7, 256],
    }
    assert splats.up == (0, 0, 1)


def test_a_later_version_is_refused(tmp_path):
    (tmp_path / "meta.json").write_text('{"version": 4}')
    with pytest.raises(ls.InputError, match="SOG version 4"):
        ls.load_splats(tmp_path / "meta.json")
