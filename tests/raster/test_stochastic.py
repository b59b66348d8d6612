"""Stochastic rendering: the right winners, drawn with the right odds, repeatably."""

import math

import pytest
import torch

import langsplat_st as ls
from langsplat_st.raster import twin
from tests.raster.scenes import assert_same_winners, on_axis, random_case

# Each statistical check fails a correct renderer with this chance for a new seed: under 1e-4 for the file.
SIGNIFICANCE = 1e-6
SIGMAS = 4.9  # the same chance, for a normal variable


def assert_fits(observed, expected, constraints=1):
    """Pearson's chi-square test."""
    statistic = ((observed - expected) ** 2 / expected).sum().double()
    freedom = torch.tensor(observed.numel() - constraints).double()
    assert torch.special.gammaincc(freedom / 2, statistic / 2) > SIGNIFICANCE


@pytest.mark.parametrize(("spp", "seed"), [(1, 0), (2, 1), (3, 2**40 + 5), (9, 2**64 - 1)])
def test_winners_are_the_twins(device, spp, seed):
    case = random_case(seed=spp)
    ids = case.ids(device, spp=spp, seed=seed)
    assert ids.dtype == torch.int32
    assert_same_winners(ids[0], twin.winners(*case.exact(), spp, seed))


@pytest.mark.parametrize("sample", [0, 1, 2, 3, 4])
def test_winners_follow_the_blending_weights(device, sample):
    opacities = [0.005, 0.1, 0.6, 0.02, 0.3, 0.5, 0.9]
    ids = on_axis(opacities, width=400, height=400).ids(device, spp=5, seed=sample)[0, sample]
    odds, light = [], 1.0
    for opacity in opacities:
        odds.append(light * opacity)
        light -= odds[-1]
    assert_fits(torch.bincount(ids.flatten() + 1), torch.tensor([light, *odds]) * ids.numel())


def test_winners_follow_the_weights_at_each_pixel_of_a_real_mix(device):
    case, groups = random_case(count=120, width=12, height=9), 1500
    ids = case.ids(device, spp=4 * groups, seed=7)[0, ::4].flatten(1)  # one from each group: independent
    weights = case.weights().flatten(1)
    expected = groups * torch.cat([1 - weights.sum(0, keepdim=True), weights])
    observed = torch.zeros_like(expected).scatter_add_(0, ids.long() + 1, torch.ones_like(ids).double())
    assert observed[expected == 0].sum() == 0
    common = expected >= 10
    assert common.sum() > 500
    assert_fits(observed[common], expected[common], constraints=0)


@pytest.mark.parametrize("neighbour", ["right", "below", "next group", "next seed"])
def test_neighbours_are_independent(device, neighbour):
    case = on_axis([0.25, 1 / 3, 0.5], width=257, height=257)  # four outcomes, equally likely
    ids = case.ids(device, spp=5, seed=0)[0] + 1
    first, second = {
        "right": lambda: (ids[0, :, :-1:2], ids[0, :, 1::2]),
        "below": lambda: (ids[0, :-1:2], ids[0, 1::2]),
        "next group": lambda: (ids[0], ids[4]),
        "next seed": lambda: (ids[0], case.ids(device, seed=1)[0, 0] + 1),
    }[neighbour]()
    assert_fits(torch.bincount((4 * first + second).flatten()), torch.full((16,), first.numel() / 16))


@pytest.mark.parametrize("spp", [1, 2, 4, 16])
def test_the_mean_is_unbiased_and_no_noisier_than_independent_samples(device, spp):
    case = random_case(channels=1, width=160, height=120)
    weights, values = case.weights(), case.colors.double()[:, :, None]
    mean = (weights * values).sum(0)
    variance = ((weights * values**2).sum(0) - mean**2) / spp
    error = case.render(device, spp=spp, seed=3)[0][0, ..., 0] - mean
    assert error.sum().abs() < SIGMAS * variance.sum().sqrt()
    squares = error.square()
    assert squares.mean() < variance.mean() + SIGMAS * squares.std() / math.sqrt(squares.numel())


@pytest.mark.parametrize(
    ("spp", "channels"), [(1, 3), (1, 70), (3, 1), (4, 3), (10, 3), (10, 21), (6, 45), (18, 45)]
)
def test_the_picture_is_the_mean_over_the_winners(device, spp, channels):
    case = random_case(channels=channels, cameras=2)
    backgrounds = torch.linspace(0, 1, 2 * channels).view(2, channels)
    colors, alphas, _ = case.render(device, spp=spp, seed=5, backgrounds=backgrounds)
    ids = case.ids(device, spp=spp, seed=5)
    expected = torch.where(ids[..., None] >= 0, case.colors[ids], backgrounds[:, None, None, None]).mean(1)
    torch.testing.assert_close(colors, expected)
    torch.testing.assert_close(alphas[..., 0], (ids >= 0).float().mean(1))
    gathered = ls.gather(ids.to(device), case.colors.to(device)).cpu()
    torch.testing.assert_close(gathered + (1 - alphas) * backgrounds[:, None, None], expected)


def test_expected_depth_at_one_sample_is_the_winners(device):
    case = on_axis([0.5, 0.5], depths=[2, 6])
    depth = case.render(device, spp=1, seed=0, render_mode="RGB+ED")[0][0, ..., -1]
    assert torch.equal(depth, torch.tensor([2.0, 6, 0])[case.ids(device, seed=0)[0, 0]])


def test_ties_go_to_the_lower_id(device):
    case = on_axis([0.9] * 3, depths=[2] * 3)
    assert_same_winners(case.ids(device, spp=4, seed=0)[0], twin.winners(*case.exact(), 4, 0))


def test_a_picture_depends_on_neither_other_cameras_nor_later_samples_nor_hidden_gaussians(device):
    case = random_case(cameras=3)
    ids = case.ids(device, spp=6, seed=1)
    assert torch.equal(
        case.but(viewmats=case.viewmats[2:], Ks=case.Ks[2:]).ids(device, spp=6, seed=1), ids[2:]
    )
    assert_same_winners(case.ids(device, spp=2, seed=1), ids[:, :2])
    losers = torch.ones(len(case.means) + 1, dtype=torch.bool).index_fill_(0, ids.unique().long(), False)[:-1]
    assert torch.equal(case.but(opacities=case.opacities * ~losers).ids(device, spp=6, seed=1), ids)


def test_a_seed_gives_the_same_picture_on_any_thread_count(threads):
    case = random_case(count=20_000, width=131, height=97)
    results = []
    for count in (1, 2, 7):
        threads(count)
        results.append((case.ids(spp=5, seed=11), case.render(spp=9, seed=11)[0]))
    assert all(torch.equal(a, b) for result in results for a, b in zip(results[0], result, strict=True))


def test_without_a_seed_torchs_generator_decides(device):
    case = random_case()
    torch.manual_seed(0)
    first, second = case.ids(device), case.ids(device)
    torch.manual_seed(0)
    assert torch.equal(case.ids(device), first)
    assert not torch.equal(first, second)


@pytest.mark.parametrize("spp", [1, 2, 4])
@pytest.mark.parametrize("eps2d", [0.3, 0.01])
def test_culling_loses_no_winner_among_needles_giants_and_overbright_gaussians(device, spp, eps2d):
    case = random_case(count=90, width=200, height=150, seed=4)
    case.scales[:40] *= torch.tensor([30, 0.01, 0.01])
    case.opacities[40:45] = torch.tensor([2, 10, 1e3, 1.5, 3])
    case.opacities[45:] *= 0.3
    s = case.to(torch.float64)
    projection = twin.project(s.means, s.quats, s.scales, s.viewmats[0], s.Ks[0], 200, 150, eps2d)
    expected = twin.winners(twin.alphas(projection, s.opacities, 200, 150), projection.depths, spp, 2)
    assert_same_winners(case.ids(device, spp=spp, seed=2, eps2d=eps2d)[0], expected)


@pytest.mark.parametrize(("spp", "channels"), [(1, 1), (3, 3), (2, 8), (5, 45), (1, 1100)])
def test_gather_and_its_gradient_are_those_of_indexing(device, spp, channels):
    case = random_case(channels=channels, width=31, height=17, cameras=2)
    ids, rows = case.ids(device, spp=spp, seed=0), case.colors.clone().requires_grad_()
    expected = (rows[ids] * (ids >= 0)[..., None]).mean(1)
    image = ls.gather(ids.to(device), rows.to(device)).cpu()
    torch.testing.assert_close(image, expected)
    torch.testing.assert_close(ls.gather(ids[1].long().to(device), case.colors.to(device)).cpu(), expected[1])
    ours, theirs = (torch.autograd.grad(picture, rows, expected.detach())[0] for picture in (image, expected))
    torch.testing.assert_close(
        ours, theirs, rtol=1e-4, atol=0
    )  # sums of up to 5,000 floats, in another order


def test_a_seed_on_the_device_draws_the_same_samples_as_its_number(device):
    case = random_case()
    for seed in (5, -(2**62)):
        assert torch.equal(
            case.ids(device, spp=2, seed=torch.tensor(seed, device=device)),
            case.ids(device, spp=2, seed=seed),
        )
