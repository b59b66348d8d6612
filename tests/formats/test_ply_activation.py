"""PLYs whose scales or opacities are not logarithms and logits, and those that only look so."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import langsplat_st as ls
from tests import toy
from tests.formats.test_files_in_the_wild import ORIGIN, RED, SHAPE, write_ply
from tests.formats.test_ply import assert_same

OPACITIES = np.linspace(0.1, 0.9, 25)


def grid(path, spacing, scale, opacities):
    stored = {f"scale_{i}": scale for i in range(3)}
    rows = [
        ORIGIN | SHAPE | RED | stored | {"x": spacing * (i % 5), "y": spacing * (i // 5), "opacity": opacity}
        for i, opacity in enumerate(opacities)
    ]
    return ls.load_splats(write_ply(path, *rows))


@pytest.mark.parametrize("size", [0.002, 0.1, 30.0])
@pytest.mark.parametrize("plain", ["scales and opacities", "scales", "opacities", ""])
def test_values_that_are_stored_as_drawn_are_read_so_with_a_warning(plain, size, tmp_path, caplog):
    opacities = OPACITIES if "opacities" in plain else np.log(OPACITIES / (1 - OPACITIES))
    splats = grid(tmp_path / "a.ply", size, size if "scales" in plain else np.log(size), opacities)
    assert splats.scales.flatten().tolist() == pytest.approx([size] * 75)
    assert splats.opacities.tolist() == pytest.approx(OPACITIES.tolist())
    assert f"a.ply: its {plain} seem" in caplog.text if plain else not caplog.text


def test_a_scene_in_millimetres_that_is_evenly_faint_is_read_as_usual(tmp_path, caplog):
    splats = grid(tmp_path / "a.ply", 40.0, np.log(20), [0.5] * 25)
    assert float(splats.scales.mean()) == pytest.approx(20) and not caplog.text


def test_our_own_files_are_never_mistaken(tmp_path, caplog):
    splats = replace(
        toy.splats(), scales=torch.full((432, 3), 1.2), opacities=torch.linspace(0.51, 0.72, 432)
    )
    ls.save_splats(splats, tmp_path / "a.ply")
    assert_same(again := ls.load_splats(tmp_path / "a.ply"), splats)
    assert not caplog.text and not again.comments


@pytest.mark.parametrize("logit", [{}, {"opacity": -3.0}])
def test_opacity_linear_is_the_opacity_itself(logit, tmp_path):
    row = ORIGIN | RED | {name: value for name, value in SHAPE.items() if name != "opacity"} | logit
    splats = ls.load_splats(
        write_ply(tmp_path / "a.ply", *(row | {"opacity_linear": a} for a in (0.25, 1.75)))
    )
    assert splats.opacities.tolist() == [0.25, 1] and not splats.extras
