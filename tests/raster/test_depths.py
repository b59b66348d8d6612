"""Plane and volume modes, and antialiasing."""

import math

import pytest
import torch

import langsplat_st as ls
from langsplat_st.raster import twin
from tests.raster.scenes import assert_same_picture, assert_same_winners, on_axis, random_case
from tests.raster.test_stochastic import SIGMAS, assert_fits


def planes(case):
    s = case.to(torch.float64)
    return twin.plane_depths(s.means, s.quats, s.scales, s.viewmats[0], s.Ks[0], s.width, s.height)


def test_sorted_plane_mode_is_an_exact_sort_of_each_pixel(device):
    case = random_case(channels=5)
    expected = torch.einsum("nhw,nd->hwd", twin.weights(case.exact()[0], planes(case)), case.colors.double())
    assert_same_picture(case.render(device, depth="plane")[0][0], expected)
    assert (case.render(device)[0][0] - expected).abs().max() > 0.05


@pytest.mark.parametrize("spp", [1, 2, 7])
def test_plane_winners_are_those_of_an_exact_sort(device, spp):
    case = random_case(seed=spp)
    assert_same_winners(
        case.ids(device, spp=spp, seed=1, depth="plane")[0],
        twin.winners(case.exact()[0], planes(case), spp, 1),
    )


def integrated(case, steps=4000):
    """Weights [N,H,W], by marching along each ray through densities that absorb each fragment's alpha."""
    s = case.to(torch.float64)
    centres, precisions = twin.in_camera(s.means, s.quats, s.scales, s.viewmats[0])
    depths = (torch.arange(steps).double() + 0.5) * 16 / steps
    offsets = (
        twin.rays(s.Ks[0], s.width, s.height)[:, :, None] * depths[:, None] - centres[:, None, None, None]
    )
    shapes = (-0.5 * torch.einsum("nhwti,nij,nhwtj->nhwt", offsets, precisions, offsets)).softmax(-1)
    optical = -(1 - case.exact()[0]).log()[..., None] * shapes
    total = optical.sum(0)
    return (optical * (total / 2 - total.cumsum(-1)).exp()).sum(-1)


def test_volume_winners_follow_the_integral_along_the_ray(device):
    case, groups = random_case(count=6, width=6, height=5, seed=2), 3000
    # They overlap, and the first reaches behind the camera.
    means = 0.15 * case.means + torch.tensor([0, 0, 1.5])
    means[0, 2] = 0.8
    case = case.but(
        means=means, scales=0.3 + case.quats[:, :3].abs() / 2, opacities=case.opacities.clamp(0.3, 0.9)
    )
    ids = case.ids(device, spp=4 * groups, seed=3, depth="volume")[0]
    weights = integrated(case).flatten(1)
    assert (weights - case.weights().flatten(1)).abs().max() > 0.05  # so that the test could tell
    expected = groups * torch.cat([1 - weights.sum(0, keepdim=True), weights])
    for sample in (0, 3):
        winners = ids[sample::4].flatten(1).long() + 1
        observed = torch.zeros_like(expected).scatter_add_(0, winners, torch.ones_like(winners).double())
        assert_fits(observed[expected >= 10], expected[expected >= 10], constraints=0)


@pytest.mark.parametrize(("depth", "flips"), [("center", True), ("plane", False), ("volume", False)])
def test_crossed_sheets_whose_centres_swap_depth_flip_only_in_centre_mode(device, depth, flips):
    half = math.radians(20)
    quats = torch.tensor([[math.cos(half), 0, side * math.sin(half), 0] for side in (1, -1)])
    sheets = on_axis([0.95, 0.95]).but(quats=quats, scales=torch.tensor([[1.0, 1, 0]] * 2))
    before, after = (
        sheets.but(means=torch.tensor([[0, 0, 4 + step], [0, 0, 4 - step]])).render(
            device, spp=16, seed=0, depth=depth
        )[0]
        for step in (1e-4, -1e-4)
    )
    change = (before - after).abs().mean()
    assert change > 0.3 if flips else change < 0.02  # only the column where they cross may change


@pytest.mark.parametrize("estimator", ["two_winners", "replay"])
def test_plane_gradients_are_those_of_the_exact_sort(device, estimator):
    case, runs = random_case(count=25, width=20, height=15, seed=1), 60
    case = case.but(
        means=case.means * torch.tensor([0.3, 0.3, 0.05]) + torch.tensor([0, 0, 3.0]),
        scales=0.1 + case.quats[:, :3].abs() / 2,
    )
    opacities = (0.9 * case.opacities).requires_grad_()
    leaf = case.but(opacities=opacities)

    def exact(depths):
        image = torch.einsum("nhw,nd->hwd", twin.weights(leaf.exact()[0], depths), case.colors.double())
        return torch.autograd.grad(image[..., 0].sum(), opacities)[0]

    def sampled(seed):
        image = leaf.render(device, spp=16, seed=seed, depth="plane", estimator=estimator)[0]
        return torch.autograd.grad(image[..., 0].sum(), opacities)[0]

    drawn = torch.stack([sampled(seed) for seed in range(runs)])
    tolerance = SIGMAS * drawn.std(0) / math.sqrt(runs) + 1e-3
    assert ((drawn.mean(0) - exact(planes(case))).abs() < tolerance).all()
    assert ((drawn.mean(0) - exact(case.exact()[1])).abs() > tolerance).any()


@pytest.mark.parametrize("depth", ["plane", "volume"])
def test_degenerate_gaussians_keep_the_opacity_of_centre_mode(device, depth):
    case = random_case()
    case.scales[:30, 0], case.scales[30:50], case.scales[50:60], case.means[60] = 0, 0, 1e6, math.nan
    assert torch.equal(
        case.ids(device, spp=4, seed=0, depth=depth) >= 0, case.ids(device, spp=4, seed=0) >= 0
    )


@pytest.mark.parametrize("depth", ["plane", "volume"])
def test_a_disc_seen_edge_on_stays_behind_the_wall_that_hides_it(device, depth):
    case = on_axis([0.99] * 4 + [0.9], depths=[5, 5.1, 5.2, 5.3, 10])
    case.scales[:4], case.scales[4], case.means[4, 1] = (
        torch.tensor([5, 5, 0.01]),
        torch.tensor([0.05, 0, 0.05]),
        0.06,
    )
    assert (case.ids(device, spp=16, seed=0, depth=depth) != 4).all()


def test_what_a_mode_cannot_do_is_refused():
    case = random_case()
    with pytest.raises(ls.InputError, match="cannot be sorted"):
        case.render(depth="volume")
    case.colors.requires_grad_()
    for options in ({"depth": "plane"}, {"depth": "volume", "spp": 1}):
        with pytest.raises(ls.InputError, match="no gradients"):
            case.render(**options)[0].sum().backward()


def dimmed(case):
    s = case.to(torch.float64)
    sharp, blurred = (
        twin.project(s.means, s.quats, s.scales, s.viewmats[0], s.Ks[0], s.width, s.height, eps)
        for eps in (0, 0.3)
    )
    return case.but(opacities=s.opacities * (sharp.covariances.det() / blurred.covariances.det()).sqrt())


def test_antialiasing_dims_by_the_ratio_of_areas(device):
    case = random_case()
    assert_same_winners(
        case.ids(device, spp=4, seed=0, rasterize_mode="antialiased")[0],
        twin.winners(*dimmed(case).exact(), 4, 0),
    )


def test_antialiasing_has_its_gradient(device):
    case = random_case(count=40)
    case = case.but(
        scales=(0.3 * case.scales).clamp(min=0.02).requires_grad_(), opacities=0.9 * case.opacities
    )
    expected = torch.einsum("nhw,nd->hwd", dimmed(case).weights(), case.colors.double())
    image = case.render(device, rasterize_mode="antialiased")[0][0]
    assert_same_picture(image, expected)
    ours, theirs = (torch.autograd.grad(picture.sum(), case.scales)[0] for picture in (image, expected))
    torch.testing.assert_close(ours, theirs, rtol=0.01, atol=1e-3 * float(theirs.abs().max()))
