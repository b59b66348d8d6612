"""`eval`, and what it logs."""

import csv
import json
import shutil
from dataclasses import replace

import pytest
import torch

import langsplat_st as ls
from langsplat_st.evaluation import summary
from langsplat_st.evaluation.pooling import pools
from langsplat_st.evaluation.protocol import Localisation
from langsplat_st.evaluation.run import Record, Trial
from langsplat_st.fields import DenseField
from langsplat_st.geometry import Lens
from langsplat_st.render.spp import Method
from langsplat_st.scene import storage
from tests import toy


@pytest.fixture
def evaluate(command, built, tmp_path):
    def run(*more, scenes=(built,), labels=tmp_path / "labels"):
        result = command(
            "eval", *scenes, "--labels", labels, "-o", tmp_path / "run", "--json", "--seeds", 2, *more
        )
        return json.loads(result.out) if result.status == 0 else result.status

    return run


@pytest.mark.parametrize("more", [(), ("--blend-first",)])
def test_a_row_for_sorted_and_each_spp(evaluate, tmp_path, more):
    texts = {"red": "red", "green": "green", "blue": "red"}  # the last label is wrong, so it is missed
    toy.write_labels(tmp_path / "labels", "view_1", "view_4", polygons=True, texts=texts)
    log = evaluate("--spp", "sorted, 1,20", *more)
    rows = [(row["scene"], row["spp"], row["hits"], row["queries"]) for row in log["results"]]
    assert rows == [("scene", "sorted", 4, 6), ("scene", 1, 4, 6), ("scene", 20, 4, 6)]
    assert 0.4 < log["results"][0]["miou"] < 2 / 3
    assert all(ms > 0 for row in log["results"] for ms in row["milliseconds"].values())
    assert log["scenes"]["scene"]["labelled_views_used"] is True
    assert min(log["scenes"]["scene"]["feature_coverage"].values()) > 0.95

    folder = tmp_path / "run"
    assert json.loads((folder / "results.json").read_text())["results"] == log["results"]
    assert len(list(csv.DictReader((folder / "queries.csv").open()))) == 6 * (1 + 2 + 2)
    assert "| 1 SPP | 4/6 (66.7%) |" in (folder / "table.md").read_text()
    assert len(list(folder.rglob("*.png"))) == 6 + 1


def test_maps_are_bent_by_the_lens_that_the_labels_were_drawn_through(built, tmp_path):
    contents, straight = storage.read(built), toy.cameras()["view_2"]
    bent = replace(
        straight, lens=Lens(radial=(-1.5,))
    )  # it draws the outer squares a third of their width inwards
    labels = toy.write_labels(tmp_path / "labels", "view_2", polygons=True, lens=bent.lens)

    def miou(camera):
        scene = ls.Scene(
            replace(contents, cameras=contents.cameras | {"view_2": camera}), torch.device("cpu")
        )
        return ls.evaluate(scene, labels, spp="sorted", progress=False).rows[0].miou

    assert miou(bent) > 0.6
    assert miou(straight) < miou(bent) - 0.1


def test_several_scenes_find_their_own_labels_and_boxes_have_no_miou(evaluate, built, tmp_path):
    toy.write_labels(tmp_path / "labels/capture", "view_1")
    log = evaluate("--spp", "sorted", scenes=(built, shutil.copytree(built, tmp_path / "other/scene")))
    assert [(row["scene"], row["hits"], row["miou"]) for row in log["results"]] == [
        ("scene", 3, None),
        ("scene (2)", 3, None),
    ]


def test_two_fields_of_one_scene_get_a_row_each(evaluate, built, tmp_path):
    contents, rival = storage.read(built), tmp_path / "_$rival_$"
    two_swapped = DenseField(torch.eye(3, 12)[[0, 2, 1]].repeat_interleave(144, dim=0).half())
    with storage.locked(rival):
        storage.write(rival, replace(contents, field=two_swapped))
    toy.write_labels(tmp_path / "labels", "view_1")
    log = evaluate("--spp", "sorted", scenes=(built, rival))
    assert [(mean["scenes"], mean["hits"], mean["queries"]) for mean in log["overall"]] == [
        (["scene"], 3, 3),
        ([rival.name], 1, 3),
    ]
    table = (tmp_path / "run/table.md").read_text()
    assert "| Method | capture | Mean" in table and "| scene, sorted | 3/3 (100.0%) | 100.0%" in table
    assert "/6" not in table and "No query flipped" not in table


def test_different_scenes_are_pooled_even_beside_a_rival(built, tmp_path):
    contents, cpu = storage.read(built), torch.device("cpu")
    elsewhere = replace(contents, origin=contents.origin.model_copy(update={"source": "other"}))
    for name in ("capture", "other"):
        toy.write_labels(tmp_path / "labels" / name, "view_1")
    scenes = [built, ls.Scene(elsewhere, cpu), built]
    for count, queries in ((2, [6]), (3, [6, 3])):
        results = ls.evaluate(scenes[:count], tmp_path / "labels", spp="sorted", progress=False)
        assert [mean.queries for mean in results.overall] == queries
    assert ", sorted | 3/3 (100.0%) | - |" in results.table


def test_fields_are_pooled_with_those_that_were_built_alike():
    def about(name):
        return {"capture": name[0], "field": "tree", "segmenter": None, "embedder": "e", "settings": name[1]}

    def pooled(*names):
        return pools({name: about(name) for name in names})

    assert pooled("a1", "b2") == [["a1", "b2"]]
    assert pooled("a1", "a2", "b2", "b1") == [["a1", "b1"], ["a2", "b2"]]
    assert pooled("a1", "a1 again", "b1", "b1 again") == [["a1", "b1"], ["a1 again", "b1 again"]]


def test_a_second_run_does_not_overwrite_the_first(evaluate, tmp_path):
    toy.write_labels(tmp_path / "labels", "view_1")
    assert (
        len({evaluate("--spp", "1")["folder"] for _ in range(3)})
        == len(list(tmp_path.rglob("results.json")))
        == 3
    )


def test_texts_that_differ_only_in_spacing_or_case_are_one_query(evaluate, tmp_path):
    toy.write_labels(tmp_path / "labels", "view_1", texts={"red mug": "green", " Red\u00a0 mug ": "red"})
    assert [(row["hits"], row["queries"]) for row in evaluate("--spp", "sorted")["results"]] == [(1, 1)]


def test_queries_stay_text(evaluate, tmp_path):
    texts = ["=1+1", "a/b", "a:b", "../../up", '@x,"y" z', "<b>$x_$|*", "é" * 400]
    toy.write_labels(tmp_path / "labels", "view_1", texts=dict.fromkeys(texts, "red"))
    evaluate("--spp", "sorted,1")
    cells = {
        row["query"]
        for row in csv.DictReader((tmp_path / "run/queries.csv").open(encoding="utf-8", newline=""))
    }
    assert cells == {"'" + text if text[0] in "=@" else text for text in texts}
    assert len(list((tmp_path / "run/pictures/1-scene").iterdir())) == len(texts)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda label: label["info"].update(name="view_7.jpg"), "'view_7', and there are no views"),
        (lambda label: label["info"].update(height=240), "another aspect ratio"),
        (lambda label: label["objects"][0].update(bbox=[1, 2]), "objects.0.bbox"),
        (lambda label: label["objects"][0].update(category=" "), "The query is empty"),
    ],
)
def test_a_label_that_does_not_fit_is_named(evaluate, tmp_path, change, cause):
    path = toy.write_labels(tmp_path / "labels", "view_1") / "view_1.json"
    label = json.loads(path.read_text())
    change(label)
    path.write_text(json.dumps(label))
    message = evaluate()
    assert "view_1.json" in message and cause in message
    assert not (tmp_path / "run").exists()


def test_flips_and_the_mean_of_scenes():
    def record(*outcomes):
        trials = [
            Trial("v", q, Method(spp), seed, Localisation(1, hit, hit, (0, 0), 1), None)
            for q, spp, seed, hit in outcomes
        ]
        return Record(trials, {trial.way: [{"scoring": 0.002}] for trial in trials})

    big = record(
        *[
            (q, spp, seed, q != "c" and (q, seed) != ("a", 1))
            for q in "abc"
            for spp, seed in ((None, 0), (1, 0), (1, 1))
        ]
    )
    rows = summary.rows_of("big", big) + summary.rows_of("small", record(("a", None, 0, False)))
    assert (rows[1].hits, rows[1].hits_by_seed) == (1.5, [2, 1])
    assert rows[1].flips == [{"view": "v", "query": "a", "to": "miss", "seeds": 1}]
    mean = summary.overall(rows)[0]
    assert (mean.accuracy, mean.hits, mean.queries) == (pytest.approx(1 / 3), 2, 4)


def test_another_scenes_labels_are_refused(evaluate, command, capture, built, tmp_path):
    toy.write_labels(tmp_path / "labels/capture", "view_1")
    other = toy.write_labels(tmp_path / "labels/other", "view_1")
    assert "whose labels are in" in evaluate(labels=other)
    second = shutil.copytree(capture, tmp_path / "other")
    assert command("build", second, "--splats", second / "splats.ply", "-o", tmp_path / "second").status == 0
    assert "Give the folder above" in evaluate(scenes=(built, tmp_path / "second"), labels=other)
