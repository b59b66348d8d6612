"""What the planned views show of lone objects, of small rooms, under a sky, and through cameras that were given."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import langsplat_st as ls
from langsplat_st.geometry.camera import looking
from langsplat_st.geometry.directions import bearing, spread_over_sphere
from langsplat_st.geometry.splats import concatenated
from langsplat_st.views.outline import Outline
from langsplat_st.views.up import find_up, parse_up
from tests.views import shapes
from tests.views.shapes import box, made_of, planned, turned

Z = torch.tensor([0.0, 0, 1])


def assert_frames(plan, points, up):
    """Every view is upright and shows all the points, and they are large in the first."""
    for camera in plan.cameras.values():
        assert camera.locate(points)[1].float().mean() > 0.995
        assert abs(camera.viewmat[0, :3] @ up) < 0.02 and camera.viewmat[1, :3] @ up < 0
    first = next(iter(plan.cameras.values()))
    assert np.ptp(first.locate(points)[0].numpy(), axis=0).max() > 0.55 * first.height


@pytest.mark.parametrize(
    ("shape", "turn", "size"),
    [
        (shapes.guitar, 0, 1),
        (shapes.guitar, 35, 1000),
        (shapes.tyre, 0, 0.01),
        (shapes.wardrobe, 0, 1),
        (shapes.chair, 180, 1),
        (shapes.shelves, 0, 30),
        (shapes.broom, 0, 1),
    ],
)
def test_a_lone_object_is_seen_whole_from_outside_and_upright(shape, turn, size):
    splats = turned(shape(), (90, turn, 0), size)
    assert_frames(planned(splats, 4)[0], splats.means, torch.tensor([0.0, -1, 0]))


def test_floaters_change_nothing(command, tmp_path):
    guitar = turned(shapes.guitar())
    splats = shapes.with_floaters(guitar)
    assert_frames(planned(splats, 4)[0], guitar.means, torch.tensor([0.0, -1, 0]))
    ls.save_splats(splats, tmp_path / "guitar.ply")
    assert json.loads(command("info", tmp_path / "guitar.ply", "--json").out)["up"].startswith("-y (assumed")


def test_a_declared_up_is_used_unless_one_is_given():
    splats = replace(shapes.guitar(), up=(0, 0, 2))
    assert_frames(planned(splats, 4)[0], splats.means, Z)
    assert_frames(planned(splats, 4, up=parse_up("y"))[0], splats.means, torch.tensor([0.0, 1, 0]))


def test_a_bend_at_one_end_of_a_flat_thing_is_not_its_foot():
    means = torch.cat([box([-0.6, 0.2, 0], [0.6, 1.6, 0], 0.02), box([-0.1, 0.2, 0], [0.1, 0.2, 0.3], 0.02)])
    assert planned(made_of(means, 0.015), 1)[0].up.direction.tolist() == [0, -1, 0]


def test_a_hollow_thing_on_a_floor_is_seen_from_outside():
    tyre = shapes.tyre()
    splats = concatenated([tyre, made_of(box([-2, -2, -0.35], [2, 2, -0.35], 0.06), 0.04)])
    assert_frames(planned(splats, 4)[0], tyre.means * torch.tensor([1.3, 1.3, 1]), Z)


def test_reflections_under_a_floor_do_not_turn_it_over():
    blur = (torch.rand(2500, 3, generator=torch.Generator().manual_seed(0)) - 0.5) * torch.tensor(
        [3.6, 3.6, 0.02]
    )
    scene = shapes.balls_on_a_floor()
    floor = made_of(box([-2.0, -2, 0], [2.0, 2, 0], 0.05), 0.04)
    splats = concatenated([scene, floor, made_of(blur - 0.05 * Z, 0.12)])
    assert find_up(Outline.of(splats, "")).direction.tolist() == [0, 0, -1]
    assert planned(splats, 1)[0].up.direction.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("corner", "things"),
    [([2.4, 2.6, 2.5], [box([0.5, 0.5, 0], [1.1, 1.1, 0.8])]), ([6, 5, 2.6], [])],
    ids=["small", "empty"],
)
def test_a_room_is_seen_from_inside_even_if_it_is(corner, things):
    _, eyes = planned(made_of(torch.cat([box([0.0, 0, 0], corner), *things]), 0.06), 4, up=parse_up("z"))
    assert ((eyes > 0) & (eyes < torch.tensor(corner))).all()


def test_views_come_close_if_haze_hides_the_subject_from_afar():
    haze = made_of(4.5 * spread_over_sphere(60), 1.2)
    _, eyes = planned(concatenated([shapes.balls_on_a_floor(), haze]), 4)
    assert eyes.norm(dim=1).max() < 4.5


@pytest.mark.parametrize(
    ("count", "radius", "width", "degrees"),
    [(9000, 60, 1.0, (0, 0, 0)), (6000, 9, 0.2, (90, 0, 0)), (20_000, 30, 0.1, (40, 10, 70))],
)
def test_half_a_sky_with_more_gaussians_than_the_scene(count, radius, width, degrees):
    scene, sky = shapes.balls_on_a_floor(), made_of(radius * spread_over_sphere(2 * count)[:count], width)
    plan, eyes = planned(turned(concatenated([scene, sky]), degrees), 4)
    assert_frames(plan, turned(scene, degrees).means, shapes.rotation(*degrees) @ Z)
    assert eyes.norm(dim=1).max() < radius
    alone = ls.Renderer(turned(scene, degrees), "cpu").ids(plan.cameras["view_01"].reduced(64), spp=1)
    assert (alone >= 0).float().mean() > 0.15


def test_a_region_is_framed_from_the_files_own_camera():
    camera = looking(torch.tensor([0.0, -6, 3]), torch.tensor([0.0, 2, -1]), Z, 320, 240)
    values = {"extrinsic": camera.viewmat, "intrinsic": camera.K, "image_size": torch.tensor([320, 240])}
    elements = {name: {name: value.flatten().numpy()} for name, value in values.items()}
    splats = replace(shapes.balls_on_a_floor(), elements=elements)
    whole, _ = planned(splats, 3)
    assert torch.equal(whole.cameras["view_01"].viewmat, camera.viewmat) and not whole.is_partial

    plan, eyes = planned(splats, 3, region=torch.tensor([[0.5, 0.5, 0.01], [1.5, 1.5, 1]]))
    assert plan.is_partial and eyes[0].tolist() == pytest.approx([0, -6, 3], abs=1e-4)
    assert_frames(plan, splats.means[-400:-200], -camera.viewmat[1, :3])
    with pytest.raises(ls.InputError, match="holds none"):
        planned(splats, 3, region=torch.tensor([[9.0, 9, 9], [10, 10, 10]]))


@pytest.mark.parametrize(
    ("degrees", "size", "shift", "cause"),
    [
        ((0, 0, 0), 1, 0, None),
        ((90, 0, 0), 1, 0, "not upright"),
        ((180, 0, 0), 1, 0, "not upright"),
        ((0, 0, 0), 0.25, -0.7, "blur"),
        ((0, 0, 0), 6, 0, "speck"),
    ],
)
def test_cameras_in_another_frame_get_a_warning(degrees, size, shift, cause, caplog):
    turn, cameras = shapes.rotation(*degrees), {}
    for azimuth in range(0, 360, 45):
        away = bearing(torch.eye(3), azimuth, 35)
        cameras[str(azimuth)] = looking(turn @ (5 * size * away + shift * Z), -turn @ away, turn @ Z, 64, 48)
    planned(shapes.balls_on_a_floor(), 4, given=cameras)
    assert (cause in caplog.text and "coordinate frame" in caplog.text) if cause else not caplog.text
