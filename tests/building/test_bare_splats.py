"""`build FILE`: which way is up, where to look from, and the scene that comes of it."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial.transform import Rotation

import langsplat_st as ls
from langsplat_st.geometry.directions import spread_over_sphere
from langsplat_st.geometry.splats import sh_from_rgb
from langsplat_st.render.renderer import Renderer
from langsplat_st.views.outline import Outline
from langsplat_st.views.plan import plan_views
from langsplat_st.views.up import find_up, parse_up, up_of_cameras
from tests import toy
from tests.data import real
from tests.views.shapes import box, made_of, planned


def room():
    """+z is up."""
    furniture = [
        box([x, y, 0.0], [x + 1.2, y + 0.8, 0.8]) for x, y in ((0.5, 0.5), (4, 1), (2, 3.5), (4.5, 3.8))
    ]
    means = torch.cat([box([0.0, 0, 0], [6.0, 5, 2.6]), *furniture])
    count = len(means)
    quats = torch.tensor([1.0, 0, 0, 0]).repeat(count, 1)
    return ls.Splats(
        means, quats, torch.full((count, 3), 0.06), torch.full((count,), 0.9), sh_from_rgb(means / 6)
    )


@pytest.mark.parametrize("seed", range(4))
def test_up_is_found_in_a_room_however_it_is_turned_and_sized(seed):
    turn = torch.from_numpy(Rotation.random(random_state=seed).as_matrix()).float()
    splats, size = room(), 10.0 ** (seed - 2)
    found = find_up(
        Outline.of(replace(splats, means=size * splats.means @ turn.T, scales=size * splats.scales), "room")
    )
    assert found.direction @ turn[:, 2] > 0.995


def test_a_room_is_seen_from_inside_and_upright():
    plan = plan_views(Renderer(room(), torch.device("cpu")), "room", 12, 1)
    eyes = torch.stack([camera.position for camera in plan.cameras.values()])
    assert ((eyes > 0) & (eyes < torch.tensor([6, 5, 2.6]))).all()
    assert up_of_cameras(plan.cameras.values())[2] > 0.999
    assert plan.coverage > 0.6


def two_rooms():
    """The room, and beside it a closed cupboard of a room with a box in it."""
    small = torch.cat([box([6.2, 0, 0], [8.0, 2, 2.6]), box([7.4, 0.2, 0], [7.8, 0.6, 0.5])])
    return made_of(torch.cat([room().means, small]), 0.06)


def test_a_small_closed_room_gets_views_too_and_a_region_gets_them_all():
    plan, eyes = planned(two_rooms(), 16)
    assert (eyes[:, 0] > 6.2).any() and (eyes[:, 0] < 6).any()
    assert ((eyes[:, 2] > 1.2) & (eyes[:, 2] < 1.8)).all()
    plan, eyes = planned(two_rooms(), 4, region=torch.tensor([[6.5, 0.1, -1], [9, 3, 3]]))
    assert plan.is_partial and (eyes[:, 0] > 6.2).all()


def test_each_storey_gets_views():
    _, eyes = planned(made_of(torch.cat([room().means, room().means + torch.tensor([0, 0, 2.9])]), 0.06), 12)
    assert (eyes[:, 2] < 2.6).any() and (eyes[:, 2] > 3.5).any()


def test_outdoors_the_views_stand_on_sloping_ground_and_not_among_far_towers():
    ground = torch.cartesian_prod(torch.arange(0, 50, 0.2), torch.arange(0, 8, 0.2), torch.zeros(1))
    shrubs = [
        0.8 * spread_over_sphere(500) + torch.tensor([x, y, 0.9]) for x in range(2, 50, 4) for y in (0, 8)
    ]
    near = torch.cat([ground, *shrubs])
    near[:, 2] += 0.04 * near[:, 0]
    towers = torch.cat([box([x, 40.0, 0], [x + 15, 55.0, 80], 3) for x in (-20.0, 50.0)])
    scales = torch.cat([torch.full((len(near),), 0.1), torch.full((len(towers),), 2.0)])
    _, eyes = planned(made_of(torch.cat([near, towers]), scales), 10, up=parse_up("z"))
    heights = eyes[:, 2] - 0.04 * eyes[:, 0]
    assert ((heights > 0.9) & (heights < 2.2) & (eyes[:, 1] > -1) & (eyes[:, 1] < 9)).all()


def test_a_far_sky_does_not_draw_the_views_away():
    floor = torch.cartesian_prod(*[torch.linspace(-2, 2, 40)] * 2, torch.zeros(1))
    near = torch.cat([floor, 0.4 * spread_over_sphere(400) + torch.tensor([0, 0, 0.4])])
    scales = torch.cat([torch.full((len(near),), 0.07), torch.full((900,), 15.0)])
    plan, eyes = planned(made_of(torch.cat([near, 150 * spread_over_sphere(900)]), scales), 6)
    assert plan.up.direction[2] > 0.99 and eyes.norm(dim=1).max() < 15


@pytest.mark.parametrize("sign", [1, -1])
def test_a_panel_stands_on_its_foot(sign):
    foot = spread_over_sphere(400) * torch.tensor([0.3, 0.08, 0.3]) + torch.tensor([0, 0.1, 0.15])
    means = torch.cat([box([-0.6, 0.2, 0], [0.6, 1.6, 0.04], 0.04), foot]) * torch.tensor([1, sign, 1])
    assert find_up(Outline.of(made_of(means, 0.025), "panel")).direction.tolist() == [0, sign, 0]


def test_not_found_says_when_much_was_unseen(command, fake_models, tmp_path):
    ls.save_splats(two_rooms(), tmp_path / "rooms.ply")
    build = ("build", tmp_path / "rooms.ply", "-o", tmp_path / "rooms", "--views", 1)
    assert json.loads(command(*build, "--json").out)["coverage"] < 0.6
    plan = np.array(Image.open(tmp_path / "rooms" / "coverage.png"))
    assert (plan == (0xD6, 0x27, 0x18)).all(2).sum() > 1000
    assert "The build saw only" in command("query", tmp_path / "rooms", "giraffe").out
    assert command(*build, "--region", "(8, 5, 3), (0, 0, -1)").status == 0
    assert "Only a region" in ls.Scene.open(tmp_path / "rooms").query("giraffe").as_json()["reason"]
    for region, cause in (("1,2,3", "--region must be"), ("50,50,50,60,60,60", "holds none")):
        assert cause in command(*build, "--region", region).status


def test_a_user_can_give_the_cameras(capture, command, fake_models, tmp_path):
    run = command("build", capture / "splats.ply", "-o", tmp_path / "a", "--cameras", capture, "--json")
    assert sorted(json.loads(run.out)["views"]) == list(toy.cameras())
    scene = ls.build(
        capture / "splats.ply", tmp_path / "b", cameras=[toy.cameras()["view_2"]], progress=False
    )
    toy.assert_on_square(scene.query("red").view.peak, toy.cameras()["view_2"], "red")
    assert (
        "cameras.json"
        in command("build", capture / "splats.ply", "-o", tmp_path / "c", "--cameras", tmp_path / "b").status
    )


def test_a_real_flat_has_z_up():
    splats = ls.load_splats(real("splats/apartment.compressed.ply"))
    assert find_up(Outline.of(splats, "flat")).direction.tolist() == [0, 0, 1]


@pytest.mark.parametrize("text", ["-Z", " \N{MINUS SIGN}z", "0,0,-2", "(0, 0, -1)"])
def test_up_as_people_type_it(text):
    assert parse_up(text).direction.tolist() == [0, 0, -1]


@pytest.mark.parametrize("text", ["", "up", "0,0,0", "1,2", "nan,0,1"])
def test_an_up_that_is_none_is_refused(text):
    with pytest.raises(ls.InputError, match="`up` must be"):
        parse_up(text)


def test_a_splat_file_alone_makes_a_scene_that_answers(capture, command, fake_models, tmp_path):
    run = command(
        "build", capture / "splats.ply", "-o", tmp_path / "bare", "--up", "-y", "--views", 4, "--json"
    )
    result = json.loads(run.out)
    assert (result["up"], len(result["views"])) == ([0, -1, 0], 4)
    assert result["coverage"] > 0.9
    assert "% of the scene" in run.err
    assert Image.open(tmp_path / "bare" / "contact_sheet.png").getbbox()
    for name, centre in toy.SQUARES.items():
        assert ls.Scene.open(tmp_path / "bare").query(name).instances[0].center.tolist() == pytest.approx(
            centre, abs=0.05
        )


def test_up_is_refused_where_cameras_tell_it(build):
    assert "--up has no meaning" in build("--up", "z").status
