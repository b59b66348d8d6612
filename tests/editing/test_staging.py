"""Removing and moving, and the holes that those leave."""

import pytest
import torch
from PIL import Image

import langsplat_st as ls
from langsplat_st.geometry.camera import looking
from langsplat_st.geometry.splats import SH_DC
from langsplat_st.training.losses import psnr
from tests.editing import house
from tests.editing.house import ID, UP


def seen(splats, eye, target, degrees):
    eye, renderer = torch.tensor(eye), ls.Renderer(splats, "cpu")
    camera = looking(eye, torch.tensor(target) - eye, UP, 96, 96, degrees)
    return renderer.color(camera), renderer.rasterize(torch.ones(len(splats), 1), camera), camera


def test_the_floor_under_a_sofa_gets_its_stripes_and_loses_the_shadow(scene):
    means = scene.splats.means.clone()
    scene.remove(ID["sofa"])
    floor = house.block((0, 0, 0), (10, 4, 0))
    flat = scene.splats.picked(scene.thing(ID["floor"]).gaussians[:1].repeat(len(floor)))
    true = ls.Splats(floor, *flat.geometry[1:], ((house.floor_color(floor) - 0.5) / SH_DC)[:, None])
    for eye in ((8.4, 2.3, 2.4), (7.2, 2.4, 2.0)):
        wanted, (color, alpha, _) = (seen(s, eye, (8.45, 2.4, 0), 36) for s in (true, scene.staged()))
        assert alpha.min() > 0.97 and psnr(color, wanted[0]) > 30  # a plain fill of the mean colour gives 21
    assert seen(scene.staged(fill=False), eye, (8.45, 2.4, 0), 50)[1].min() < 0.01

    staged = scene.staged()
    is_made_up = torch.from_numpy(staged.extras["made_up"] > 0)
    assert (
        is_made_up.any() and (is_made_up.int().diff() >= 0).all() and torch.equal(scene.splats.means, means)
    )
    assert set(map(tuple, staged.means[~is_made_up].tolist())) < set(map(tuple, means.tolist()))
    camera = wanted[2]
    assert torch.equal(scene.color(camera), ls.Renderer(staged, "cpu").color(camera))
    assert (
        scene.heatmap("floor", camera, spp=4)[48, 48] > 0.9
        and scene.mask(scene.thing(ID["floor"]), camera).all()
    )
    assert scene.select(scene.gaussian_at(camera, 48, 48)).instances()[0].id == ID["floor"]
    assert ID["sofa"] not in [thing.id for thing in scene.find("red").instances()]


@pytest.mark.parametrize(
    ("name", "eye", "target", "color"),
    [
        ("painting", (6.9, 2.5, 1.5), (6.9, 4, 1.5), [house.WALL] * 3),
        ("table lamp", (5.6, 0.9, 2.4), (5.6, 1.0, 0.8), house.COLORS["green"]),
    ],
)
def test_a_wall_and_a_table_are_filled(scene, name, eye, target, color):
    scene.remove([ID[name]])
    picture = seen(scene.staged(), eye, target, 25)[0]
    assert (picture - torch.tensor(color)).abs().max() < 0.04


def test_a_move_takes_along_what_rests_on_it_and_its_filled_top(scene):
    table, lamp = scene.thing(ID["dining table"]), scene.thing(ID["table lamp"])
    scene.move(table, (1.0, 1.5, 0), 90)
    moved = scene.thing(lamp.id)
    assert (moved.center - lamp.center).tolist() == pytest.approx([1, 1.5, 0], abs=0.02)
    assert moved.rests_on.id == table.id and scene.thing(table.id).box.diff(dim=0)[0, 1] > 1.2
    scene.remove(lamp)
    scene.move(table, (0.3, 0, 0))
    top = seen(scene.staged(), (6.9, 2.4, 2.4), (6.9, 2.5, 0.8), 20)[0]
    assert (top - torch.tensor(house.COLORS["green"])).abs().max() < 0.04
    assert seen(scene.staged(), (5.6, 0.9, 2.4), (5.6, 1, 0), 30)[1].min() > 0.97
    scene.undo()
    scene.undo()
    scene.remove(table)
    with pytest.raises(ls.InputError, match="has been removed"):
        scene.thing(lamp.id)


def test_what_is_moved_off_a_table_rests_on_the_floor_and_unlisted_clutter_goes_with_a_table(scene):
    lamp = scene.thing(ID["table lamp"])
    scene.move(lamp, (1.5, 0, -0.8))
    assert scene.thing(lamp.id).rests_on.id == ID["floor"]
    scene.undo()
    scene.dismiss(lamp)
    scene.remove(ID["dining table"])
    assert scene.state.stage.is_removed[lamp.gaussians].all()


def test_a_turned_thing_looks_the_same_from_the_same_side(scene):
    bed = scene.thing(ID["bed"])
    centre = bed.upright.centre
    before = seen(scene.split([bed])[0], (centre + torch.tensor([3, 0, 1])).tolist(), centre.tolist(), 50)[0]
    scene.move(bed, degrees=90)
    after = seen(scene.split([bed])[0], (centre + torch.tensor([0, 3, 1])).tolist(), centre.tolist(), 50)[0]
    assert (before - after).abs().mean() < 0.005  # unturned harmonics would change its colour by 0.18


def test_a_cut_out_and_its_preview_are_of_the_staged_scene(scene, folder, command, tmp_path):
    scene.move(ID["sofa"], (-1, 0, 0))
    paths = [tmp_path / name for name in ("sofa.ply", "rest.ply", "sofa.png")]
    paths[2].write_text("mine")
    asked = ("extract", folder, "--id", ID["sofa"], "-o", paths[0], "--rest", paths[1], "--preview")
    assert "already exists" in command(*asked).status and not paths[0].exists()
    assert command(*asked, "--overwrite").status == 0
    sofa, rest = map(ls.load_splats, paths[:2])
    assert sofa.means[:, 0].min() == pytest.approx(7) and len(sofa) + len(rest) == len(scene.staged())
    assert rest.extras["made_up"].any()
    picture = Image.open(paths[2])
    assert [picture.getpixel((x, 240))[0] > 200 for x in (240, 720, 1200)] == [
        True
    ] * 3 and picture.width == 1440
