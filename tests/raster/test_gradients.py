"""Sorted gradients against autograd through the twin, and each estimator's mean against those."""

import math

import pytest
import torch

import langsplat_st as ls
from langsplat_st.raster import twin
from tests.raster.scenes import on_axis, random_case

PER_GAUSSIAN = ("means", "quats", "scales", "opacities", "colors")
LEAVES = (*PER_GAUSSIAN, "viewmats")
ESTIMATORS = ["two_winners", "replay"]


def with_leaves(case):
    return case.but(**{name: getattr(case, name).detach().clone().requires_grad_() for name in LEAVES})


def probe(image, alphas):
    """A fixed linear loss that treats every pixel and channel differently."""
    both = torch.cat([image, alphas], dim=-1)
    return (both * (0.3 + torch.arange(both.numel()).mul(0.013).sin()).view_as(both)).sum()


def ours(case, device="cpu", loss=probe, **options):
    case = with_leaves(case)
    return torch.autograd.grad(loss(*case.render(device, **options)[:2]), [getattr(case, n) for n in LEAVES])


def exact(case, sh_degree=None, depth=False, backgrounds=None):
    case = with_leaves(case.to(torch.float64))
    images = []
    for c, viewmat in enumerate(case.viewmats):
        alpha, depths = case.exact(c)
        weights = twin.weights(alpha, depths)
        rows = case.colors if sh_degree is None else twin.shade(case.colors, sh_degree, case.means, viewmat)
        image, total = torch.einsum("nhw,nd->hwd", weights, rows), weights.sum(0)[..., None]
        image = image if backgrounds is None else image + (1 - total) * backgrounds[c]
        expected_depth = [torch.einsum("nhw,n->hw", weights, depths)[..., None] / total.clamp(min=1e-10)]
        images.append(torch.cat([image, *expected_depth * depth, total], dim=-1))
    images = torch.stack(images)
    return torch.autograd.grad(probe(images[..., :-1], images[..., -1:]), [getattr(case, n) for n in LEAVES])


def assert_close(actual, expected):
    """Pixels stop at a transmittance of 1e-4, and a gradient divides that by 1 - alpha: up to 100 times."""
    for name, a, e in zip(LEAVES, actual, expected, strict=True):
        if name == "viewmats":
            a, e = a[:, :3], e[:, :3]  # the last row is a constant
        assert (a - e).norm() <= 2e-3 * e.norm(), name


def with_harmonics(case, count=25):
    return case.but(
        colors=0.4 * torch.randn(len(case.means), count, 3, generator=torch.Generator().manual_seed(1))
    )


@pytest.mark.parametrize("channels", [1, 3, 10, 16, 37, 40])
def test_sorted_matches_autograd(device, channels):
    case = random_case(count=101, channels=channels, cameras=2, seed=channels)
    assert_close(ours(case, device), exact(case))


@pytest.mark.parametrize("degree", range(5))
def test_sorted_with_harmonics_depth_and_backgrounds_matches_autograd(device, degree):
    case, backgrounds = with_harmonics(random_case(count=80, seed=degree)), torch.tensor([[0.2, 0.9, 0.5]])
    actual = ours(case, device, sh_degree=degree, render_mode="RGB+ED", backgrounds=backgrounds)
    assert_close(actual, exact(case, degree, depth=True, backgrounds=backgrounds))


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("channels", [3, 5])
def test_absgrad_adds_up_the_magnitude_of_each_pixels_gradient(device, channels, packed):
    case = random_case(count=25, width=12, height=9, channels=channels, seed=3)
    s = case.to(torch.float64)
    projection = twin.project(s.means, s.quats, s.scales, s.viewmats[0], s.Ks[0], s.width, s.height)

    def by_pixel(means2d):
        alpha = twin.alphas(projection._replace(means2d=means2d), s.opacities, s.width, s.height)
        return torch.einsum("nhw,nd->hw", twin.weights(alpha, projection.depths), s.colors - 0.5)

    expected = torch.autograd.functional.jacobian(by_pixel, projection.means2d).abs().sum((0, 1))
    on_device = with_leaves(case.but(colors=case.colors - 0.5).to(device))
    image, _, meta = ls.rasterization(**vars(on_device), absgrad=True, packed=packed)
    image.sum().backward()
    expected = expected[meta["gaussian_ids"].cpu()] if packed else expected[None]
    assert (meta["means2d"].absgrad.cpu() - expected).norm() < 2e-3 * expected.norm()


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_absgrad_of_a_lone_gaussian_is_estimated_from_samples(device, estimator):
    """Its pulls cancel by symmetry. Each of about 150 pixels has 256 samples, so the error is about 1%."""
    sums = []
    for spp in (None, 256):
        case = with_leaves(on_axis([0.8], sigma=4, width=32, height=32).to(device))
        image, _, meta = ls.rasterization(**vars(case), absgrad=True, spp=spp, seed=0, estimator=estimator)
        image.sum().backward()
        sums.append(meta["means2d"].absgrad.cpu())
    assert sums[0].min() > 10
    torch.testing.assert_close(*sums, rtol=0.05, atol=0)


def test_the_direction_of_sight_moves_the_means(device):
    # A flat sheet looks the same wherever its mean is, but for its harmonics.
    case = with_harmonics(on_axis([0.7], width=4, height=4)).but(means=torch.tensor([[0.01, 0.02, 0.5]]))
    case = case.but(colors=0.2 * case.colors)
    torch.testing.assert_close(
        ours(case, device, sh_degree=4)[0].double(), exact(case, 4)[0], rtol=1e-3, atol=0
    )


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(("sh_degree", "channels", "spp"), [(None, 3, 9), (None, 6, 2), (3, 3, 5)])
def test_an_estimators_mean_is_the_sorted_gradient(device, estimator, sh_degree, channels, spp):
    case = random_case(count=40, width=40, height=24, channels=channels, cameras=2, seed=spp)
    case = case.but(scales=case.scales.clamp(min=0.3))  # each is seen often enough for its mean to be normal
    case = with_harmonics(case, 16) if sh_degree else case
    backgrounds, runs = torch.full((2, channels), 0.3), 300
    options = {"sh_degree": sh_degree, "backgrounds": backgrounds, "spp": spp, "estimator": estimator}
    samples = [ours(case, device, seed=seed, **options) for seed in range(runs)]
    for name, drawn, expected in zip(
        LEAVES, zip(*samples, strict=True), exact(case, sh_degree, backgrounds=backgrounds), strict=True
    ):
        drawn = torch.stack(drawn).double()
        if name == "viewmats":
            drawn, expected = drawn[:, :, :3], expected[:, :3]
        error, noise = drawn.mean(0) - expected, drawn.std(0) / math.sqrt(runs)
        # Student's t with 299 degrees of freedom passes 6 with chance 6e-9. The floor covers rare events.
        assert (error.abs() <= 6 * noise + 1e-3 * expected.abs().max()).all(), name
        # So that a bias would show. A camera's gradient is a sum whose terms largely cancel, and so is noisier.
        assert noise.norm() < (0.1 if name == "viewmats" else 0.05) * expected.norm(), name


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_an_l2_loss_is_unbiased_because_the_backward_samples_are_new(device, estimator):
    case = on_axis([0.5, 0.5], depths=[2, 2], width=200, height=200)

    def l2(image, _):
        return (image - torch.tensor([0.5, 0.25])).square().mean()  # the sorted picture: its gradient is 0

    # Reused samples would give 0.25 for the first colour. The noise is under 1 / sqrt(pixels) = 0.005.
    for gradient in ours(case, device, l2, spp=1, seed=0, estimator=estimator)[3:5]:
        assert gradient.abs().max() < 0.025


@pytest.mark.parametrize("options", [{}, {"spp": 4}, {"spp": 4, "estimator": "replay"}])
def test_gradients_repeat_exactly_on_any_thread_count(threads, options):
    case, results = random_case(count=9000, width=131, height=97), []
    for count in (1, 2, 7):
        threads(count)
        results.append(ours(case, seed=0, **options))
    assert all(torch.equal(a, b) for result in results for a, b in zip(results[0], result, strict=True))


@pytest.mark.parametrize("options", [{}, {"spp": 3}, {"spp": 3, "estimator": "replay"}])
def test_broken_and_hidden_gaussians_get_zero_and_spoil_nothing(device, options):
    case = with_harmonics(random_case(), 4)
    case.means[0], case.quats[1], case.scales[2], case.opacities[3], case.means[4, 2] = (
        math.nan,
        0,
        math.inf,
        0,
        -9,
    )
    *gradients, v_viewmats = ours(case, device, sh_degree=1, seed=0, **options)
    assert v_viewmats.isfinite().all()
    for gradient in gradients:
        assert gradient.isfinite().all() and gradient[:5].abs().max() == 0
    assert ours(random_case(count=0), device, **options)[0].shape == (0, 3)


@pytest.mark.parametrize("packed", [False, True])
def test_means2d_is_in_the_graph_as_gsplats_strategies_need(device, packed):
    case = with_leaves(on_axis([0.5], sigma=3).to(device))
    _, alphas, meta = ls.rasterization(**vars(case), packed=packed)
    meta["means2d"].retain_grad()
    alphas[0, 32, 35].backward()
    slope = 0.5 * math.exp(-0.5) / 3  # one standard deviation to the right
    assert meta["means2d"].grad.flatten().tolist() == pytest.approx([slope, 0], abs=1e-5)
    assert case.means.grad[0, 0].item() == pytest.approx(100 * slope, rel=1e-4)


def test_backgrounds_get_gradients_and_cameras_are_refused():
    case, backgrounds = on_axis([0.25], width=2, height=2), torch.zeros(1, 1, requires_grad=True)
    case.render(backgrounds=backgrounds)[0].sum().backward()
    assert backgrounds.grad.item() == pytest.approx(3)
    with pytest.raises(ls.InputError, match="`Ks`"):
        case.but(Ks=case.Ks.requires_grad_()).render()
