"""A made room whose things are known: the inventory, words about place, the second look, and mending."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import langsplat_st as ls
from langsplat_st.asking.phrases import Phrase, parsed
from langsplat_st.asking.relations import is_on
from langsplat_st.geometry.boxes import UprightBox
from langsplat_st.geometry.camera import looking
from langsplat_st.geometry.directions import spread_over_sphere
from langsplat_st.geometry.splats import sh_from_rgb
from langsplat_st.things.thing import Things
from langsplat_st.views.visibility import SceneVisibility
from tests import toy

UP = torch.tensor([0, 0, 1.0])
# The colour, centre and radii of each ellipsoid. One red ball lies on the green table, and one by the blue post.
THINGS = {
    "table": (1, (0.0, 0, 0.3), (0.7, 0.45, 0.3)),
    "top ball": (0, (0.0, 0, 0.75), (0.15, 0.15, 0.15)),
    "left ball": (0, (-1.5, 0, 0.35), (0.35, 0.35, 0.35)),
    "right ball": (0, (1.5, 0, 0.22), (0.22, 0.22, 0.22)),
    "post": (2, (2.0, 0, 0.5), (0.15, 0.15, 0.5)),
}
FRONT = looking(torch.tensor([0.2, -5, 2]), torch.tensor([0, 5, -1.7]), UP, 320, 240, 55)
BACK = looking(torch.tensor([0.2, 5, 2]), torch.tensor([0, -5, -1.7]), UP, 320, 240, 55)


class PatchSegmenter(toy.FakeSegmenter):
    def segment_as_langsplat(self, pixels, settings, report):
        patches = [toy.patches_of(pixels, channel) for channel in range(3)]
        masks = [
            labels == n for labels in patches for n in range(1, labels.max() + 1) if (labels == n).sum() > 20
        ]
        return toy.Masks(torch.from_numpy(np.stack(masks)), torch.ones(len(masks), 3, dtype=torch.bool))


class ColourEmbedder(toy.FakeEmbedder):
    def embed_masks(self, pixels, masks, settings):
        return self.embed_texts([list(toy.SQUARES)[pixels[mask].float().mean(0).argmax()] for mask in masks])


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    floor = torch.cartesian_prod(torch.arange(-3, 3, 0.06), torch.arange(-2, 2, 0.06), torch.zeros(1))
    parts = {"floor": (floor, torch.full((3,), 0.4))}
    for name, (colour, centre, radii) in THINGS.items():
        shell = spread_over_sphere(round(9000 * max(radii) ** 2)) * torch.tensor(radii)
        parts[name] = torch.cat([shell, 0.4 * shell[::40]]) + torch.tensor(centre), torch.eye(3)[colour]
    means = torch.cat([points for points, _ in parts.values()])
    colours = torch.cat([colour.expand(len(points), 3) for points, colour in parts.values()])
    names = np.concatenate([[name] * len(points) for name, (points, _) in parts.items()])
    scales = torch.from_numpy(np.where(names == "floor", 0.04, 0.022)).float()[:, None].repeat(1, 3)
    quats = torch.tensor([1.0, 0, 0, 0]).repeat(len(means), 1)
    folder = tmp_path_factory.mktemp("things")
    splats = ls.Splats(means, quats, scales, torch.full((len(means),), 0.95), sh_from_rgb(colours))
    ls.save_splats(splats, folder / "room.ply")
    with pytest.MonkeyPatch.context() as patch:
        toy.use_fake_models(patch.setattr)
        patch.setattr(toy.model_jobs, "Segmenter", PatchSegmenter)
        patch.setattr(toy.model_jobs, "Embedder", ColourEmbedder)
        cameras = {"front": FRONT, "back": BACK}
        ls.build(folder / "room.ply", folder / "room", cameras=cameras, up="z", progress=False, device="cpu")
    return folder / "room", names


@pytest.fixture
def scene(made, fake_models):
    return ls.Scene.open(made[0])


def rows_of(made, *names):
    return torch.from_numpy(np.flatnonzero(np.isin(made[1], names)))


def name_of(made, instance):
    names, counts = np.unique(made[1][instance.gaussians], return_counts=True)
    return names[counts.argmax()]


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("The left tire", Phrase("tire", "leftmost")),
        ("the tire on the right.", Phrase("tire", "rightmost")),
        ("biggest box on top of a shelf", Phrase("box", "largest", "on", "shelf")),
        ("the nearest chair to the door", Phrase("chair", None, "nearest to", "door")),
        ("a mug that is to the left of the red pot", Phrase("mug", None, "left of", "red pot")),
        ("cat under the largest table", Phrase("cat", None, "under", "largest table")),
        ("chair behind the desk", Phrase("chair behind the desk", unused=("behind",))),
        ("the nearest chair", Phrase("the nearest chair", unused=("nearest",))),
        ("left", Phrase("left", unused=("left",))),
        ("left-handed onion", Phrase("left-handed onion")),
        ('"tea on a tray"', Phrase("tea on a tray")),
    ],
)
def test_words_about_place_are_used_or_reported(text, phrase):
    assert parsed(text) == phrase


@pytest.mark.parametrize(
    ("text", "view", "names"),
    [
        ("the left red ball", "front", ["left ball"]),
        ("the left red ball", "back", ["right ball"]),
        ("the largest red ball", None, ["left ball"]),
        ("the smallest red ball", None, ["top ball"]),
        ("red ball on the green table", None, ["top ball"]),
        ("green table under a red ball", None, ["table"]),
        ("red ball next to the blue post", None, ["right ball"]),
        ("red ball nearest to the blue post", None, ["right ball"]),
        ("red ball farthest from the blue post", None, ["left ball"]),
    ],
)
def test_places_and_sizes_choose_among_instances(made, scene, text, view, names):
    answer = scene.query(text, view)
    assert answer.found and [name_of(made, i) for i in answer.instances] == names
    assert answer.as_json()["understood"] in answer.summary()
    mask, hot = (
        scene.mask(answer.instances, answer.view.camera),
        scene.heatmap(text, answer.view.camera) > 0.5,
    )
    assert mask[answer.view.peak[::-1]] and torch.equal(mask, hot)


def test_a_thing_that_blurs_into_a_flat_one_is_on_it():
    points = torch.cat([spread_over_sphere(300) * torch.tensor([r, r, 0.05]) for r in (0.35, 0.5)])
    splats = replace(toy.splats().picked(torch.zeros(600).long()), means=points, up=(0, 0, 1.0))
    things = Things(None, SceneVisibility(ls.Renderer(splats, "cpu"), {"front": FRONT}, [], 1), {}, [])
    biscuit, plate = (things.made_of(rows, "", 1) for rows in torch.arange(600).chunk(2))
    assert is_on(biscuit, plate) and not is_on(plate, biscuit)


def test_a_place_that_nothing_fits_is_not_found_with_the_cause(scene):
    for text, cause in (
        ("blue post on the green table", "but not there"),
        ("red ball on a piano", '"piano" was not'),
    ):
        answer = scene.query(text)
        assert not answer.found and cause in answer.summary() and answer.view.heatmap.max() < 0.5
    assert '"behind" counted only as description' in scene.query("red ball behind it").summary()


def test_the_inventory_has_each_thing_once_with_the_same_id_under_any_names(made, scene):
    things = scene.inventory()
    assert sorted(name_of(made, thing) for thing in things) == sorted(THINGS)
    assert [thing.id for thing in things] == [1, 2, 3, 4, 5]
    for thing in things:
        _, centre, radii = THINGS[name_of(made, thing)]
        assert thing.center.tolist() == pytest.approx(centre, abs=0.12)
        assert thing.size.tolist() == pytest.approx([2 * radius for radius in radii], abs=0.2)
    named = {thing.id: thing.name for thing in ls.Scene.open(made[0]).inventory(["red", "blue"])}
    colours = {thing.id: list(toy.SQUARES)[THINGS[name_of(made, thing)][0]] for thing in things}
    assert named == {number: colour for number, colour in colours.items() if colour != "green"}


def test_the_inventory_command_writes_a_table_thumbnails_and_a_plan(made, command, fake_models, tmp_path):
    listing = ("inventory", made[0], "-o", tmp_path / "list")
    assert len(json.loads(command(*listing, "--json").out)["things"]) == 5
    assert "already exists" in command(*listing).status
    assert command(*listing, "--classes", "=green table, 木 ,", "--overwrite").status != 0
    assert command(*listing, "--classes", "=green table, ", "--overwrite").status == 0
    (row,) = csv.DictReader((tmp_path / "list/inventory.csv").read_text(encoding="utf-8-sig").splitlines())
    assert row["name"] == "'=green table"
    assert list((tmp_path / "list/thumbnails").iterdir()) == [tmp_path / "list" / row["thumbnail"]]
    assert Image.open(tmp_path / "list/floor_plan.png").getbbox()


def test_a_listed_thing_is_cut_out_standing_on_the_origin(made, scene, command, tmp_path):
    post = next(thing for thing in scene.inventory() if name_of(made, thing) == "post")
    cut = ("extract", made[0], "-o", tmp_path / "post.ply")
    assert "no thing #99" in command(*cut, "--id", 99).status
    assert "either a text or --id" in command(*cut, "blue", "--id", 1).status
    assert command(*cut, "--id", post.id, "--upright").status == 0
    low, high = ls.load_splats(tmp_path / "post.ply").means.aminmax(dim=0)
    assert [*low, *high] == pytest.approx([-0.15, -1, -0.15, 0.15, 0, 0.15], abs=0.07)


def test_the_second_look_drops_a_trail_and_takes_in_the_back_and_the_inside(made, scene):
    means, ball, floor = scene.splats.means, rows_of(made, "left ball"), rows_of(made, "floor")
    trail = floor[((means[floor, 0] + 1.5).abs() < 0.2) & (means[floor, 1] > 0) & (means[floor, 1] < 1)]
    rough = torch.cat([ball[(means[ball, 1] < 0.15) & (ball < ball[-29])], trail])
    checked = scene.second_look(replace(scene.query("largest red").instances[0], gaussians=rough))
    assert not torch.isin(floor, checked.gaussians).any()
    assert torch.isin(ball[means[ball, 2] > 0.06], checked.gaussians).float().mean() > 0.98
    assert scene.confirms(checked, "red") and checked.center.tolist() == pytest.approx(
        THINGS["left ball"][1], abs=0.04
    )


def test_clicks_add_and_remove_pieces_and_a_box_keeps_the_rest_out(made, scene):
    table = next(thing for thing in scene.inventory() if name_of(made, thing) == "table")
    click = (FRONT, *toy.pixel_of(FRONT, THINGS["top ball"][1]).tolist())
    both = scene.refine(table, add=[click])
    assert torch.isin(rows_of(made, "top ball"), both.gaussians).float().mean() > 0.8
    assert (both.id, both.name) == (table.id, table.name) and both.size[2] > table.size[2] + 0.15
    again = scene.refine(both, remove=[("front", *click[1:])])
    assert abs(len(again.gaussians) - len(table.gaussians)) < 0.02 * len(table.gaussians)
    half = scene.refine(table, within=[[9, 9, 9], [0, -9, -9]])
    assert half.gaussians.tolist() == table.gaussians[scene.splats.means[table.gaussians, 0] >= 0].tolist()
    for wrong, cause in (
        ({"add": [(FRONT, 5, 5)]}, "shows nothing"),
        ({"within": [[7] * 3, [8] * 3]}, "Nothing"),
    ):
        with pytest.raises(ls.InputError, match=cause):
            scene.refine(table, **wrong)


def test_an_upright_box_turns_to_fit():
    turn = torch.tensor([[0.8, 0.6, 0], [-0.6, 0.8, 0], [0, 0, 1]])
    points = torch.cartesian_prod(*(torch.linspace(0, side, 9) for side in (1, 3, 2))) @ turn
    box = UprightBox.around(points, UP)
    assert box.size.tolist() == pytest.approx([3, 1, 2], abs=0.06) and (box.axes[0] @ turn[1]).abs() > 0.999
