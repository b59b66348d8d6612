"""Metres, rooms and the plan."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist

import langsplat_st as ls
from langsplat_st.exporting.plan import MARK, spread_out
from langsplat_st.geometry.polygons import outline_of
from langsplat_st.things.scale import estimated_scale
from tests.editing import house
from tests.editing.house import ID


@pytest.mark.parametrize("unit", [0.02, 1, 1000])
def test_scale_and_rooms_in_any_units(unit, fake_models):
    scene = ls.Scene(house.contents(unit), torch.device("cpu"))
    assert scene.scale * unit == pytest.approx(1, abs=0.03) and scene.scale_is_estimate
    areas = {room.name: room.area / unit**2 for room in scene.rooms}
    assert list(areas) == ["bedroom", "kitchen", "living room"] and all(
        len(r.outline) == 4 for r in scene.rooms
    )
    assert [areas["bedroom"], sum(areas.values())] == pytest.approx(
        [16, 40], rel=0.15
    )  # less the walls' blur
    rooms = {name: scene.thing(ID[name]).room for name in ("bed", "floor lamp", "stove", "sofa")}
    assert list(rooms.values()) == ["bedroom", "bedroom", "kitchen", "living room"]


def test_a_misnamed_thing_does_not_spoil_the_scale_and_one_doubtful_thing_gives_none(scene, contents):
    scene.rename(ID["stove"], "mug")
    assert scene.scale == pytest.approx(1, abs=0.03)
    names = np.where(contents.tree.names == "table lamp", "table lamp", "box")
    assert estimated_scale(replace(contents.tree, names=names, scores=0.4 * contents.tree.scores), []) is None


def test_a_scene_with_no_clue_has_no_scale_and_no_rooms(built, command, tmp_path):
    scene = ls.Scene.open(built)
    assert (scene.scale, scene.scale_is_estimate, scene.rooms, scene.thing(1).room) == (None, False, [], None)
    assert "scale is unknown" in command("inventory", built, "-o", tmp_path / "list").out


def test_a_query_can_name_a_room(scene):
    def found(text):
        finding = scene.find(text)
        return [thing.name for thing in finding.instances()] if finding.found else finding.reason

    assert found("the blue lamp in the kitchen") == found("blue not in a bedroom") == ["table lamp"]
    assert (
        found("Blue lamp that is in the Bedroom.")
        == found("the largest blue in the bedroom")
        == ["floor lamp"]
    )
    assert not scene.find("blue lamp in the lounge").found
    assert 'no room "bathroom"' in found("blue lamp in the bathroom")
    scene.rename("Bedroom", "Anna's room")
    scene.remove(ID["stove"])
    assert found("blue in Anna's room") == ["floor lamp"] and scene.thing(ID["table lamp"]).room == "kitchen"
    scene.move(ID["floor lamp"], (6.2, -2.5, 0))
    assert found("blue lamp in the living room") == ["floor lamp"]


def test_marks_never_overlap_each_other_or_a_name():
    spots = np.random.default_rng(0).normal(200, 15, (100, 2))
    marks = spread_out(spots, (500, 400), [(180, 190, 260, 210)])
    assert (
        pdist(marks).min() >= MARK
        and not (np.abs(marks - (220, 200)) < (40 + MARK / 2, 10 + MARK / 2)).all(1).any()
    )


def test_a_ragged_room_gets_straight_walls():
    mask = np.zeros((80, 100), bool)
    mask[10:70, 10:50] = mask[40:70, 50:90] = True
    mask[10] &= np.random.default_rng(0).random(100) < 0.3
    assert len(outline_of(mask)) == 6
