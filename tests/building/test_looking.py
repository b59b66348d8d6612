"""Where a build looks: its prompts, its further views, and what it keeps of them."""

import numpy as np
import pytest
import torch
from PIL import Image

import langsplat_st as ls
from langsplat_st.building import model_jobs
from langsplat_st.building.looking.shots import Album
from langsplat_st.capture.photos import Picture
from langsplat_st.geometry.camera import looking
from langsplat_st.geometry.directions import bearing, spread_over_sphere
from langsplat_st.geometry.splats import sh_from_rgb
from langsplat_st.models.prompts import grid_for_things
from tests import toy
from tests.scene.test_things import ColourEmbedder, PatchSegmenter

UP, BALL = torch.tensor([0, 0, 1.0]), 1500  # the ball's Gaussians come first


def ball_on_a_floor():
    floor = torch.cartesian_prod(*[torch.arange(-2, 2, 0.06)] * 2, torch.zeros(1))
    means = torch.cat([0.4 * spread_over_sphere(BALL) + 0.45 * UP, floor])
    is_ball = torch.arange(len(means))[:, None] < BALL
    colours = torch.where(is_ball, torch.eye(3)[0], 0.4)
    quats, scales = torch.eye(4)[0].repeat(len(means), 1), torch.where(is_ball, 0.025, 0.04).repeat(1, 3)
    return ls.Splats(means, quats, scales, torch.full((len(means),), 0.98), sh_from_rgb(colours))


def camera_at(turn):
    away = bearing(torch.eye(3), turn, 20)
    return looking(3 * away + 0.4 * UP, -away, UP, 160, 120, 50)


@pytest.fixture
def patches(fake_models, monkeypatch):
    monkeypatch.setattr(model_jobs, "Segmenter", PatchSegmenter)
    monkeypatch.setattr(model_jobs, "Embedder", ColourEmbedder)


def built_from(tmp_path, turns, **options):
    ls.save_splats(ball_on_a_floor(), tmp_path / "ball.ply")
    cameras = [camera_at(turn) for turn in turns]
    return ls.build(
        tmp_path / "ball.ply", tmp_path / "scene", cameras=cameras, up="z", progress=False, **options
    )


def test_few_grid_points_fall_on_plain_surfaces_and_the_rest_get_them():
    is_plain = torch.arange(40)[None].expand(30, -1) >= 10
    even, points = (grid_for_things(48, 300, 400, plain) for plain in (torch.zeros_like(is_plain), is_plain))
    assert len(even) == 48 and len(points) < 48
    assert (points[:, 0] < 100).sum() >= 2 * (even[:, 0] < 100).sum()
    assert 0 < (points[:, 0] >= 100).sum() < (even[:, 0] >= 100).sum() / 2


def test_a_window_shows_what_its_camera_sees():
    cameras, renderer = toy.cameras(), ls.Renderer(toy.splats(), "cpu")
    photos = {name: lambda side, c=camera: Picture(c, toy.photo_of(c)) for name, camera in cameras.items()}
    for given in (photos, None):
        album = Album(renderer, cameras, given, ["view_0"], 1280, 1)
        picture = album.window(album.first[0], 0.25, 0.5, 64).load()
        assert picture.pixels.shape == (48, 64, 3) and picture.pixels.max() > 200
        assert (picture.pixels.int() - toy.photo_of(picture.camera)).abs().max() <= 3


def test_close_ups_show_the_back_that_no_given_view_does(patches, tmp_path):
    offsets = ball_on_a_floor().means[:BALL] - 0.45 * UP
    front, back = (offsets @ bearing(torch.eye(3), turn, 20) > 0.25 for turn in (0, 180))
    once = built_from(tmp_path, [-10, 10], set={"looking.rounds": 0})
    again = built_from(tmp_path, [-10, 10])
    assert (once.field.pixels[:BALL][back] > 2).float().mean() < 0.1
    assert (again.field.pixels[:BALL][back] > 2).float().mean() > 0.7 * (
        once.field.pixels[:BALL][front] > 2
    ).float().mean()
    (ball,) = again.inventory()
    assert (ball.gaussians < BALL).sum() > 0.98 * BALL and (ball.gaussians >= BALL).sum() < 0.02 * BALL
    assert sorted(again.cameras) == sorted(again.origin.views) == ["view_01", "view_02"]


def test_a_thing_that_sam_found_once_is_outlined_in_the_other_views(patches, tmp_path, monkeypatch):
    segment = PatchSegmenter.segment

    def only_the_first(*arguments):
        masks, toy.FakeSegmenter.calls = segment(*arguments), toy.FakeSegmenter.calls + 1
        return masks if toy.FakeSegmenter.calls == 1 else toy.Masks(*(part[:0] for part in masks))

    monkeypatch.setattr(PatchSegmenter, "segment", only_the_first)
    field = built_from(tmp_path, [-40, 40], set={"looking.rounds": 0}).field
    # Its own box is no independent evidence, so that counts only as confirmation.
    assert field.support.item() < 0.7 and field.confirmation.item() > 0.85
    front = (ball_on_a_floor().means[:BALL] - 0.45 * UP) @ bearing(torch.eye(3), 40, 20) > 0.1
    assert np.isin(front.nonzero(), field.members().indices).mean() > 0.97


def test_a_capture_looks_again_in_its_own_photos_and_never_in_held_out_ones(patches, tmp_path, monkeypatch):
    cameras = {f"view_{n}.png": camera_at(15 * n) for n in range(24)}
    toy.write_colmap(tmp_path / "capture/sparse/0", cameras)
    (tmp_path / "capture/images").mkdir()
    photos = {name[:-4]: toy.photo_of(camera, ball_on_a_floor()) for name, camera in cameras.items()}
    for name, pixels in photos.items():
        Image.fromarray(pixels.numpy()).save(tmp_path / f"capture/images/{name}.png")
    ls.save_splats(ball_on_a_floor(), tmp_path / "ball.ply")
    encoded, held_out = [], [f"view_{n}" for n in range(0, 24, 3)]
    monkeypatch.setattr(
        PatchSegmenter, "encode", lambda _, pixels, size: encoded.append(pixels) or {"pixels": pixels}
    )
    options = {"splats": tmp_path / "ball.ply", "hold_out": toy.write_labels(tmp_path / "labels", *held_out)}
    views = ls.build(tmp_path / "capture", tmp_path / "scene", progress=False, **options).origin.views
    assert 8 < len(views) < 16 and not set(views) & set(held_out)
    assert len(encoded) == len(views)
    assert all(pixels.equal(photos[name]) for pixels, name in zip(encoded, views, strict=True))
    assert (
        len(
            ls.build(
                tmp_path / "capture", tmp_path / "scene", progress=False, views=9, **options
            ).origin.views
        )
        == 9
    )


def test_the_cache_is_small_and_keeps_only_what_a_repeat_needs(patches, tmp_path, monkeypatch):
    built_from(tmp_path, [0, 90, 180])
    first, mine = set((tmp_path / "scene/views").iterdir()), tmp_path / "scene/views/masks-of-mine.txt"
    mine.write_text("kept")
    built_from(tmp_path, [45, 135])
    files = set((tmp_path / "scene/views").iterdir())
    assert mine in files and not files & first
    assert max(file.stat().st_size for file in files) < 512 * 384 / 8 / 10  # a tenth of a bit for each pixel
    monkeypatch.setattr(PatchSegmenter, "encode", None)
    built_from(tmp_path, [45, 135])
    assert set((tmp_path / "scene/views").iterdir()) == files
