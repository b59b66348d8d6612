"""Renaming, merging, dismissing and keeping: every way of asking honours them."""

import json

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

import langsplat_st as ls
from langsplat_st.fields import SegmentField
from langsplat_st.things.looks import Looks, Renaming
from tests.editing.house import ID


def found(scene, text):
    finding = scene.find(text)
    return [thing.id for thing in finding.instances()] if finding.found else []


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("Anna's  bench", ["anna's bench", "The benches"]),
        ("lamp on the left", ["Lamp on the left"]),
        ("диван", ["Диван"]),
        ("=1+1", ["=1+1"]),
    ],
)
def test_a_thing_is_listed_and_found_under_its_new_name(scene, folder, name, texts):
    scene.rename(ID["sofa"], name)
    other = ls.Scene.open(folder)
    assert (other.thing(ID["sofa"]).name, other.thing(ID["sofa"]).doubtful) == (" ".join(name.split()), False)
    assert [found(other, text)[0] for text in texts] == [ID["sofa"]] * len(texts)
    assert other.as_built.thing(ID["sofa"]).name == "sofa"


def test_a_correction_takes_the_old_name_away_and_a_label_does_not(scene):
    scene.rename(ID["sofa"], "Lot 12")
    assert ID["sofa"] in found(scene, "red sofa")
    scene.rename(ID["sofa"], "small bed")
    assert ID["sofa"] not in found(scene, "red sofa") and ID["sofa"] in found(scene, "red")


def test_a_correction_swaps_how_well_the_two_words_fit():
    words = normalize(torch.randn(50, 64, generator=torch.Generator().manual_seed(0)))
    table = normalize(words[:2] + 0.3 * words[2:4])
    field = SegmentField(
        torch.zeros(1, 1), torch.zeros(1, 1), table, torch.ones(2), torch.ones(2, 3), torch.zeros(2)
    )
    before, after = (
        Looks(field, np.arange(2)[:, None], np.ones((2, 1)), words, renamings).embeddings @ words.T
        for renamings in ([], [Renaming(np.array([0]), 0, 9)])
    )
    torch.testing.assert_close(after[0, [0, 9]], before[0, [9, 0]])
    assert torch.equal(after[1], before[1])


def test_merged_things_are_one_for_a_query_a_click_and_the_labels(scene):
    first, second = scene.thing(ID["floor lamp"]), scene.thing(ID["table lamp"])
    merged = scene.merge([first.id, second])
    assert (merged.id, merged.name) == (first.id, first.name)
    assert merged.gaussians.tolist() == sorted([*first.gaussians.tolist(), *second.gaussians.tolist()])
    assert found(scene, "blue") == [first.id] == [scene.select(int(second.gaussians[0])).instances()[0].id]
    assert (scene.labels()[second.gaussians] == first.id).all() and merged.size[0] > 2
    with pytest.raises(ls.InputError, match=f"merged into #{first.id}"):
        scene.thing(second.id)
    with pytest.raises(ls.InputError, match="two or more"):
        scene.merge([first.id, first.id])


def test_what_is_dismissed_is_no_answer_but_stays_in_the_picture_and_can_be_kept_again(scene):
    scene.dismiss(table := ID["dining table"])
    assert table not in [thing.id for thing in scene.inventory()] and table not in scene.labels()
    assert not found(scene, "green") and len(scene.staged()) == len(scene.splats)
    assert scene.keep(scene.thing(table)).id == table and found(scene, "green") == [table]


def test_kept_gaussians_leave_what_had_them(scene):
    means, sofa = scene.splats.means, scene.thing(ID["sofa"])
    is_mat = ((means - torch.tensor([7, 3, 0])).abs() < 0.3).all(1)
    mat = scene.keep(is_mat, "mat")
    assert torch.equal(scene.labels() == mat.id, is_mat) and mat.id == len(
        scene.as_built.searcher.things.tree
    )
    assert (mat.kind, mat.rests_on.id, found(scene, "mat")[0]) == ("thing", ID["floor"], mat.id)

    arm = scene.keep(sofa.gaussians[means[sofa.gaussians, 1] < 1.8], "arm")
    assert arm.parent.id == sofa.id and torch.equal(scene.thing(sofa.id).gaussians, sofa.gaussians)
    mended = scene.keep(scene.refine(sofa, within=[[0, 2.5, -1], [10, 4, 1]]))
    assert (mended.id, mended.name, scene.thing(arm.id).parent) == (sofa.id, "sofa", None)
    assert mended.size[:2].tolist() == pytest.approx([0.9, 0.8], abs=0.07)
    assert torch.equal(scene.find("sofa").instances()[0].gaussians, mended.gaussians)


@pytest.mark.parametrize("seed", range(4))
def test_any_edits_leave_a_sound_tree_and_can_be_undone(built, seed):
    scene, rng = ls.Scene.open(built), np.random.default_rng(seed)
    states = []
    for _ in range(14):
        things, tree = scene.searcher.things, scene.searcher.things.tree
        ids = [node for node in range(1, len(tree)) if node not in things.corrections.gone]
        left = scene.state.stage.is_removed.logical_not().nonzero()[:, 0]
        if len(ids) < 2:
            break
        states.append([(t.id, t.name, t.kind, t.gaussians.tolist()) for t in map(scene.thing, ids)])
        (first, second), rows = (
            rng.choice(ids, 2, replace=False),
            left[rng.integers(len(left)) :][: rng.integers(1, 200)],
        )
        match rng.integers(7):
            case 0:
                both = np.union1d(scene.thing(first).gaussians, scene.thing(second).gaussians)
                assert scene.merge([first, second]).gaussians.tolist() == both.tolist()
            case 1:
                assert torch.equal(scene.keep(rows, "new").gaussians, rows)
            case 2:
                mended = scene.keep(scene.thing(first).with_gaussians(rows))
                assert mended.id == first and torch.equal(mended.gaussians, rows)
            case 3:
                scene.dismiss(first)
                assert scene.thing(first).kind == "part"
            case 4:
                scene.remove(first)
            case 5:
                scene.move(first, rng.normal(size=3), 30)
            case 6:
                scene.rename(first, "other")
                assert scene.thing(first).name == "other"
        tree = scene.searcher.things.tree
        assert tree.holds.max() == 1 and not tree.owners[scene.state.stage.is_removed].any()
        assert all(len(thing.gaussians) for thing in scene.inventory())
    for state in reversed(states):
        scene.undo()
        assert [
            (t.id, t.name, t.kind, t.gaussians.tolist()) for t in (scene.thing(row[0]) for row in state)
        ] == state


def test_the_command_makes_all_its_edits_or_none(command, folder):
    def edits():
        return [edit["action"] for edit in json.loads(command("edit", folder, "--json").out)["edits"]]

    assert "no edits" in command("edit", folder).out and "an estimate" in command("edit", folder).out
    for words, *arguments in (
        ("no thing #99", "--remove", "99"),
        ("like 7=armchair", "--rename", "7"),
        ("some text", "--rename", "1= "),
        ("no room 'attic'", "--rename", "attic=loft"),
        ("3 or 4 numbers", "--move", "1=0.5"),
        ("point for decimals", "--height", "1=0,85"),
        ("positive", "--scale", "-1"),
        ("one number", "--scale", "nan"),
        ("far beyond", "--move", "1=1e30,0,0"),
        ("numbers that `inventory` lists", "--merge", "sofa"),
    ):
        assert words in command("edit", folder, "--dismiss", "2", *arguments).status
    assert "not found" in command("edit", folder, "--keep", "猫").status
    assert edits() == [] and "nothing to undo" in command("edit", folder, "--undo").status

    asked = [
        "--keep",
        "green",
        "--merge",
        "#6, #4",
        "--rename",
        "1=a=b",
        "--dismiss",
        "2",
        "--height",
        "5=0.25 m",
    ]
    assert (
        command("edit", folder, *asked, "--move", "5=\N{MINUS SIGN}0.1,0,0,90", "--remove", "1,7").status == 0
    )
    assert edits() == ["keep", "merge", "rename", "dismiss", "scale", "move", "remove"]
    assert "Undone: remove a=b #1, painting #7" in command("edit", folder, "--undo").out
    scene = ls.Scene.open(folder)
    assert (
        scene.scale == pytest.approx(0.5) and not scene.scale_is_estimate and scene.thing(3).name == "green"
    )
