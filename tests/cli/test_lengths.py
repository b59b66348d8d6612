"""Lengths and positions keep their precision in any unit, and at any distance from the origin."""

import csv
import re
from dataclasses import replace

import pytest
import torch

import langsplat_st as ls
from langsplat_st.scene import storage
from tests import toy


@pytest.mark.parametrize(("unit", "offset"), [(1e-4, (0, 0, 0)), (1e-3, (500_000.0, 5_000_000.0, 20.0))])
def test_tables_and_sentences_tell_small_things_apart(unit, offset, built, command, tmp_path):
    contents, splats = storage.read(built), toy.splats()
    shrunk = replace(splats, means=unit * splats.means, scales=unit * splats.scales, offset=offset)
    for camera in contents.cameras.values():
        camera.viewmat[:3, 3] *= unit
    origin = contents.origin.model_copy(update={"near_plane": unit / 100})
    storage.write(built, replace(contents, splats=shrunk, origin=origin, tree=None))

    def assert_close(texts, values):
        assert list(map(float, texts)) == pytest.approx(values.flatten().tolist(), rel=0, abs=unit / 500)

    def in_brackets(text):
        return re.findall(r"-?[\d.]+", " ".join(re.findall(r"\((.*?)\)", text)))

    scene = ls.Scene.open(built)
    command("inventory", built, "-o", tmp_path / "list")
    rows = list(csv.reader((tmp_path / "list/inventory.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert len(rows) == 4
    for row, thing in zip(rows[1:], scene.inventory(), strict=True):
        assert_close(row[3:9], torch.cat([thing.center.double(), thing.size]))
    answer = scene.query("red")
    assert_close(in_brackets(answer.summary().splitlines()[1]), answer.instances[0].center)
    bounds = next(line for line in command("info", built).out.splitlines() if line.startswith("bounds"))
    assert_close(in_brackets(bounds), shrunk.in_file_coordinates(torch.stack(shrunk.means.aminmax(dim=0))))
