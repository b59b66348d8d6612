"""Sorted, plain and resolved rendering and a user's own methods, side by side."""

import csv
import json

import numpy as np
import pytest
import torch

import langsplat_st as ls
from langsplat_st.capture.labels import read_labels
from tests import toy


@pytest.fixture
def labels(tmp_path):
    return toy.write_labels(tmp_path / "labels", "view_1", polygons=True)


def test_one_command_gives_a_papers_table_and_figure(command, built, labels, tmp_path):
    run, options = tmp_path / "run", ("--spp", "sorted,1", "--resolve", "--seeds", 1, "--json")
    exact, plain, resolved = json.loads(command("eval", built, "--labels", labels, "-o", run, *options).out)[
        "overall"
    ]
    assert [(row["method"], row["spp"], row["resolve"], row["hits"]) for row in (exact, plain, resolved)] == [
        ("sorted", "sorted", False, 3),
        ("1 SPP", 1, False, 3),
        ("1 SPP resolved", 1, True, 3),
    ]
    scene, (label,) = ls.Scene.open(built), read_labels(labels)
    camera = scene.cameras["view_1"].resized(label.width, label.height)
    error = scene.color(camera, 1, resolve=True) - scene.color(camera)
    assert resolved["psnr"] == pytest.approx(-10 * float(error.square().mean().log10()), abs=1e-3)
    assert exact["psnr"] is None and resolved["psnr"] > plain["psnr"] + 5
    cells = ["1 SPP resolved", "100.0", f"{100 * resolved['miou']:.1f}"]
    assert " | ".join(cells) in (run / "comparison.md").read_text()
    assert " & ".join(cells) in (run / "comparison.tex").read_text()
    figure = (run / "comparison.pdf").read_bytes()
    assert figure.startswith(b"%PDF") and b"/Subtype /Image" not in figure and b"Type3" not in figure
    assert {row["spp"] for row in csv.DictReader((run / "queries.csv").open())} == {
        "sorted",
        "1",
        "1 resolved",
    }


def test_a_users_methods_are_scored_beside_ours(built, labels, tmp_path):
    def by_color(text, camera, scene):
        assert scene.name == built.name
        return 7 * scene.color(camera)[..., list(toy.SQUARES).index(text)]

    def corner(text, camera):
        levels = np.zeros((2, camera.height, camera.width))
        levels[1, -1, -1] = 1
        return levels[:, ::-1, ::-1]

    methods = {"50% of_{a} & \\b": by_color, "=corner": corner}
    results = ls.evaluate(
        built, labels, spp="sorted", methods=methods, output=tmp_path / "run", progress=False
    )
    assert [(row.method, row.hits) for row in results.rows] == [
        ("sorted", 3),
        (next(iter(methods)), 3),
        ("=corner", 0),
    ]
    assert results.rows[1].miou > 0.6 and results.rows[2].miou == 0
    assert r"50\% of\_\{a\} \& \textbackslash{}b & 100.0" in results.latex
    assert "'=corner" in (tmp_path / "run/queries.csv").read_text()
    alone = ls.evaluate(built, labels, spp=[], methods={"mine": by_color}, progress=False)
    assert [(mean.method, mean.accuracy) for mean in alone.overall] == [("mine", 1)]


@pytest.mark.parametrize(
    ("methods", "words"),
    [
        (print, "give each function a name"),
        ({"sorted": print}, "another row"),
        ({"a": lambda text, camera: None}, "returned NoneType"),
        ({"a": lambda text, camera: torch.ones(5, 4)}, r"returned \[5, 4\]"),
    ],
)
def test_a_wrong_method_is_named(built, labels, methods, words):
    with pytest.raises(ls.InputError, match=words):
        ls.evaluate(built, labels, spp="sorted", methods=methods, progress=False)
