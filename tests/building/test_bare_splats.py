"""`build FILE`: which way is up, where to look from, and the scene that comes of it."""

import json
from dataclasses import replace

import pytest
import torch
from PIL import Image
from scipy.spatial.transform import Rotation

import langsplat_st as ls
from langsplat_st.geometry.splats import sh_from_rgb
from langsplat_st.render.renderer import Renderer
from langsplat_st.views.outline import Outline
from langsplat_st.views.plan import plan_views
from langsplat_st.views.up import find_up, parse_up, up_of_cameras
from tests import toy
from tests.data import real


def box(low, high, step=0.1):
    low, high = torch.tensor(low), torch.tensor(high)
    points = torch.cartesian_prod(
        *(torch.arange(a, b + step / 2, step) for a, b in zip(low, high, strict=True))
    )
    return points[((points - low < step / 2) | (high - points < step / 2)).any(1)]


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
