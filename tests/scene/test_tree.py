"""Every way of asking reads one stored tree, on the made room of test_things.py."""

import json
import shutil

import pytest
import torch

import langsplat_st as ls
from langsplat_st.evaluation.comparison import compare
from langsplat_st.geometry.camera import looking
from langsplat_st.scene import storage, trees
from tests import toy
from tests.scene.test_things import FRONT, THINGS, UP, made, name_of, rows_of, scene

__all__ = ["made", "scene"]


def by_name(made, scene):
    return {name_of(made, thing): thing for thing in scene.inventory()}


def test_a_query_a_click_the_list_the_labels_and_a_cut_out_have_the_same_gaussians(
    made, scene, command, tmp_path
):
    post, labels = by_name(made, scene)["post"], scene.labels()
    clicked = scene.select(scene.gaussian_at("front", *toy.pixel_of(FRONT, THINGS["post"][1]).tolist()))
    for other in (
        scene.query("blue").instances[0],
        clicked.instances()[0],
        scene.thing(post.id),
        *scene.inventory(["blue"]),
    ):
        assert (other.id, other.kind) == (post.id, "thing") and torch.equal(other.gaussians, post.gaussians)
    assert torch.equal((labels == post.id).nonzero()[:, 0], post.gaussians)
    assert torch.equal(scene.classify(["blue"]) == 0, labels == post.id)
    for number, how in enumerate((["blue"], ["--id", post.id])):
        result = json.loads(command("extract", made[0], *how, "-o", tmp_path / f"{number}.ply", "--json").out)
        assert result["ids"] == [post.id]
        assert torch.equal(
            ls.load_splats(tmp_path / f"{number}.ply").means, scene.splats.means[post.gaussians]
        )


def test_the_floor_is_a_surface_that_things_rest_on(made, scene):
    (floor,), things = scene.query("The floor.").instances, by_name(made, scene)
    assert (floor.kind, floor.name, floor.parent) == ("surface", "floor", None)
    assert torch.isin(rows_of(made, "floor"), floor.gaussians).float().mean() > 0.97
    assert (
        not torch.isin(rows_of(made, "floor"), torch.cat([t.gaussians for t in things.values()])).sum() > 30
    )
    supports = {name: thing.rests_on.id for name, thing in things.items()}
    assert supports == dict.fromkeys(THINGS, floor.id) | {"top ball": things["table"].id}
    assert not scene.query("ceiling").found


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("a red ball on the floor", {"left ball", "right ball"}),
        ("a red ball that is not on the floor", {"top ball"}),
        ("red ball that isn't on the green table", {"left ball", "right ball"}),
        ("a green table with a red ball on it", {"table"}),
        ("a blue post with a handle", {"post"}),
    ],
)
def test_words_about_place_know_the_floor_and_not(made, scene, text, names):
    answer = scene.query(text)
    assert answer.found and {name_of(made, thing) for thing in answer.instances} == names


def test_parts_nest_in_their_wholes_and_a_name_takes_the_whole(built):
    scene = ls.Scene.open(built)
    whole, half, corner = (scene.query(text).instances[0] for text in ("red", "red half", "red corner"))
    assert [thing.kind for thing in (whole, half, corner)] == ["thing", "part", "part"]
    assert (corner.parent.id, half.parent.id, whole.parent) == (half.id, whole.id, None)
    assert [part.id for part in whole.parts] == [half.id] and scene.thing(corner.parent).id == half.id
    assert set(corner.gaussians.tolist()) < set(half.gaussians.tolist()) < set(whole.gaussians.tolist())
    clicked = scene.select(int(corner.gaussians[0]))
    assert [clicked.instances(level)[0].id for level in (None, 3, 2, 1)] == [
        whole.id,
        whole.id,
        half.id,
        corner.id,
    ]
    assert [thing.id for thing in scene.inventory(["red corner"])] == [
        corner.id
    ]  # it searches, and does not rename
    assert (
        scene.confirms(whole, "red")
        and not scene.confirms(corner, "red")
        and not scene.confirms(whole, "blue")
    )
    sizes = [len(scene.find("red half").instances(threshold=t)[0].gaussians) for t in (0.25, 0.5, 0.95)]
    assert sizes[0] >= sizes[1] == len(half.gaussians) > sizes[2]


def test_the_surest_things_come_first(scene):
    scores = [thing.score for thing in scene.inventory()]
    assert scores == sorted(scores, reverse=True)
    assert [thing.as_json()["doubtful"] for thing in scene.inventory()] == [score < 0.5 for score in scores]


def test_the_tree_is_stored_and_never_chosen_again(made, fake_models, monkeypatch, tmp_path):
    copy = shutil.copytree(made[0], tmp_path / "copy", ignore=shutil.ignore_patterns("views"))
    monkeypatch.setattr(trees, "choose_tree", None)
    assert json.loads((copy / "scene.json").read_text())["version"] == storage.VERSION == 4
    assert len(ls.Scene.open(copy).inventory()) == len(THINGS)
    next(copy.glob("things-*")).write_bytes(b"cut")
    with pytest.raises(ls.InputError, match="things-.*damaged"):
        ls.Scene.open(copy)


def test_a_view_can_be_named_wherever_a_camera_is_taken(scene):
    thing = scene.thing(1)
    assert torch.equal(scene.mask(thing, "front"), scene.mask(thing, FRONT))
    assert torch.equal(scene.heatmap("red", "front"), scene.heatmap("red", FRONT))
    assert scene.features("front", spp=1).shape[:2] == scene.depth("front").shape == (240, 320)
    with pytest.raises(ls.InputError, match="no view 'side'"):
        scene.color("side")


def test_what_is_out_of_view_gets_no_ring_and_no_agreement(scene):
    left = looking(torch.tensor([-1.5, -2, 0.5]), torch.tensor([0, 1.0, 0]), UP, 96, 72, 30)
    result = compare(scene, left, "relevancy", 4, scene.find("blue"))[0]
    assert (result.exact.peak, result.sampled.peak, result.peaks_agree) == (None, None, False)
    assert all(result.peaks_agree for result in compare(scene, left, "relevancy", 4, scene.find("red")))
    scene.cameras["left"] = left
    answer = scene.query("blue", "left")
    assert answer.found and answer.view.ring is None and "does not show it" in answer.summary()
