"""`ls.build`, `ls.train` and `ls.evaluate`, and how their messages reach the command line."""

import pytest

import langsplat_st as ls
from langsplat_st.cli.console import with_flags
from tests import toy


def test_from_photos_to_scores_in_python(capture, fake_models, tmp_path, capsys):
    stages = set()
    splats = ls.train(str(capture), steps=40, test_every=3, progress=lambda stage, *_: stages.add(stage))
    assert isinstance(splats, ls.Splats) and splats.psnr > 15 and splats.scored_on == "test"
    assert "Training" in stages

    changes = {"lifting.spp": 4, "scoring.negatives": ["object", "stuff"]}
    scene = ls.build(
        capture, str(tmp_path / "scene"), splats=capture / "splats.ply", set=changes, views=3, progress=False
    )
    assert len(scene.origin.views) == 3 and scene.origin.settings["scoring"]["negatives"] == [
        "object",
        "stuff",
    ]
    assert scene.query("red").as_json() == ls.Scene.open(tmp_path / "scene").query("red").as_json()

    labels = toy.write_labels(tmp_path / "labels", "view_1")
    results = ls.evaluate(scene, labels, spp=["sorted", 2], seeds=1, progress=False)
    assert [(row.scene, row.spp, row.hits) for row in results.rows] == [
        ("scene", "sorted", 3),
        ("scene", 2, 3),
    ]
    assert results.overall[0].accuracy == 1 and "| 2 SPP | 3/3" in results.table
    assert {path.name for path in tmp_path.iterdir()} == {
        "capture",
        "scene",
        "labels",
    }  # nothing else was written
    assert capsys.readouterr() == ("", "")


def test_a_splat_file_takes_its_up_as_numbers(capture, fake_models, tmp_path):
    scene = ls.build(
        capture / "splats.ply", tmp_path / "scene", up=(0, -2, 0), views=2, set=["views.size=128"]
    )
    assert scene.up.tolist() == [0, -1, 0]


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda capture, out: ls.build(capture, out, up="+z"), "`up`"),
        (lambda capture, out: ls.build(capture, out, views=0), "`views`"),
        (lambda capture, out: ls.build(capture, out, steps=0), "`steps`"),
        (lambda capture, out: ls.build(capture, out, set={"views.cuont": 3}), "`set`"),
        (lambda capture, out: ls.train(capture, steps=2.5), "`steps`"),
        (lambda capture, out: ls.train(capture, test_every=1), "`test_every`"),
        (lambda capture, out: ls.train(capture, depth="volume"), '`depth="center"`'),
        (lambda capture, out: ls.evaluate([], out), "`scenes`"),
        (lambda capture, out: ls.evaluate(out, out, spp=[0]), "`spp`"),
    ],
)
def test_a_mistake_names_the_python_argument_and_no_flag(capture, fake_models, tmp_path, call, named):
    with pytest.raises(ls.InputError, match=named) as raised:
        call(capture, tmp_path / "out")
    assert " --" not in str(raised.value)


def test_the_command_line_names_its_own_flags(build):
    assert build("--steps", 5).status == "Error: --steps has no meaning with --splats."
    flags = {"depth": "--depth", "reuse_features": "--reuse-features"}
    message = '`depth="plane"` or `reuse_features=False`, with `colmap`'
    assert with_flags(message, flags) == "--depth plane or --no-reuse-features, with `colmap`"
