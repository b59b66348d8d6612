"""Sorted blending against the twin, and against scenes solved on paper."""

import math

import pytest
import torch

from langsplat_st.raster import twin
from tests.raster.scenes import assert_same_picture, on_axis, random_case


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5, 12, 16, 39, 68])
def test_any_width_matches_the_twin(device, channels):
    case = random_case(channels=channels, cameras=2, seed=channels)
    colors, alphas, _ = case.render(device)
    for camera in range(2):
        weights = case.weights(camera)
        assert_same_picture(colors[camera], torch.einsum("nhw,nd->hwd", weights, case.colors.double()))
        assert_same_picture(alphas[camera], weights.sum(0)[..., None])


def test_hundreds_of_faint_layers_of_wide_rows(device):
    colors = on_axis([0.01] * 200, width=9, height=6).render(device)[0]
    assert_same_picture(colors, 0.01 * 0.99 ** torch.arange(200))


def test_one_gaussian_has_its_profile(device):
    alphas = on_axis([0.8], sigma=4).render(device)[1][0, ..., 0]
    assert alphas[32, 32] == pytest.approx(0.8, abs=1e-5)
    assert alphas[32, 36] == pytest.approx(0.8 * math.exp(-0.5), abs=1e-5)
    assert alphas[24, 28] == pytest.approx(0.8 * math.exp(-2.5), abs=1e-5)
    assert alphas[32, 45] > 1 / 255  # the cut-off is at 4 sqrt(2 ln 204) = 13.04 pixels
    assert alphas[32, 46] == 0


def test_layers_blend_from_near_to_far_over_the_background(device):
    case = on_axis([0.5, 0.2, 0.5], depths=[3, 1, 2])
    colors, alphas, _ = case.render(device, backgrounds=torch.tensor([[0.0, 0, 1]]))
    torch.testing.assert_close(colors[0, 5, 7], torch.tensor([0.2, 0.2, 0.4 + 0.2]))
    assert alphas[0, 5, 7, 0] == pytest.approx(0.8)


def test_alpha_is_capped_and_ties_go_to_the_lower_id(device):
    colors = on_axis([1.0, 1.0], depths=[2, 2]).render(device)[0]
    torch.testing.assert_close(colors[0, 0, 0], torch.tensor([0.99, 0.0099]))


@pytest.mark.parametrize("far", [1e300, float("inf")])
def test_a_far_plane_past_float32_cuts_nothing_off(device, far):
    case = on_axis([0.5], depths=[2])
    assert torch.equal(case.render(device, far_plane=far)[0], case.render(device)[0])


@pytest.mark.parametrize("mode", ["D", "ED", "RGB+D", "RGB+ED"])
def test_depth_modes(device, mode):
    case = on_axis([0.5, 0.5], depths=[2, 6])
    pixel = case.render(device, render_mode=mode, backgrounds=torch.ones(1, 2))[0][0, 9, 9]
    depth = (0.5 * 2 + 0.25 * 6) / (0.75 if mode.endswith("ED") else 1)
    assert pixel.tolist() == pytest.approx([0.75, 0.5, depth] if "RGB" in mode else [depth], abs=1e-5)


def test_each_camera_can_have_its_own_harmonics(device):
    case = random_case(cameras=2)
    sh = 0.1 * torch.randn(2, len(case.means), 16, 3, generator=torch.Generator().manual_seed(0))
    colors = case.but(colors=sh).render(device, sh_degree=2)[0]
    for camera in range(2):
        rgb = twin.shade(sh[camera], 2, case.means, case.viewmats[camera]).double()
        assert_same_picture(colors[camera], torch.einsum("nhw,nd->hwd", case.weights(camera), rgb))


def test_needles_across_the_image_match_the_twin(device):
    case = random_case(count=30, width=200, height=120)
    case = case.but(
        scales=torch.tensor([50.0, 1e-4, 1e-4]).repeat(30, 1), means=case.means + torch.tensor([0, 0, 3])
    )
    assert_same_picture(case.render(device)[1][0], case.weights().sum(0)[..., None])


def test_thread_count_does_not_change_a_bit(threads):
    case = random_case(count=20_000, width=131, height=97)
    pictures = []
    for count in (1, 2, 7):
        threads(count)
        pictures.append(case.render()[0])
    assert all(torch.equal(pictures[0], picture) for picture in pictures)
