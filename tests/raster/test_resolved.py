"""Resolved blending, against its twin and against sorted blending."""

import pytest
import torch

import langsplat_st as ls
from langsplat_st.training.losses import psnr
from tests.raster.scenes import assert_same_picture, on_axis, random_case, twins_weights

LEAVES = ("means", "quats", "scales", "opacities", "colors")


@pytest.mark.parametrize(
    ("spp", "channels", "depth"),
    [
        (1, 3, "center"),
        (2, 1, "center"),
        (8, 6, "center"),
        (1, 87, "center"),
        (8, 70, "center"),
        (2, 21, "plane"),
        (1, 4, "plane"),
    ],
)
def test_it_is_the_twins_picture(device, spp, channels, depth):
    case, options = (
        random_case(width=39, height=26, channels=channels),
        {"spp": spp, "seed": 3, "depth": depth},
    )
    image, alphas, _ = case.render(device, resolve=True, **options)
    weights = twins_weights(case, case.ids(device, **options)[0], depth).float()
    assert_same_picture(image[0], torch.einsum("nhw,nd->hwd", weights, case.colors))
    assert_same_picture(alphas[0], weights.sum(0)[..., None])


def test_a_block_may_have_a_new_candidate_in_every_sample(device):
    """Thousands of faint sheets at a few depths, so that ids also meet in the CPU's hash table, and depths tie."""
    case = on_axis([0.01] * 3000, [1 + i % 7 for i in range(3000)], width=9, height=7)
    case = case.but(colors=torch.rand(3000, 40, generator=torch.Generator().manual_seed(0)))
    weights = twins_weights(case, case.ids(device, spp=8, seed=0)[0], "center").float()
    assert (weights > 0).sum(0).max() > 150
    image = case.render(device, spp=8, seed=0, resolve=True)[0]
    assert_same_picture(image[0], torch.einsum("nhw,nd->hwd", weights, case.colors))


@pytest.mark.parametrize(
    ("spp", "channels", "depth"), [(1, 3, "center"), (3, 9, "center"), (2, 2, "plane"), (8, 1, "plane")]
)
def test_its_gradient_is_the_twins(device, spp, channels, depth):
    case, options = random_case(80 * spp, 23, 18, channels), {"spp": spp, "seed": 1, "depth": depth}
    case.opacities /= spp  # with many samples, some blocks then have more candidates than shared memory keeps
    ids, generator = case.ids(device, **options)[0], torch.Generator().manual_seed(0)
    leaves = [getattr(case, name).requires_grad_() for name in LEAVES]
    v_image, v_alphas = (torch.randn(18, 23, width, generator=generator) for width in (channels, 1))
    image, alphas, _ = case.render(device, resolve=True, **options)
    ours = torch.autograd.grad((image[0] * v_image).sum() + (alphas[0] * v_alphas).sum(), leaves)
    weights = twins_weights(case, ids, depth).float()
    exact = torch.autograd.grad(
        torch.einsum("nhw,hwn->", weights, v_image @ case.colors.T + v_alphas), leaves
    )
    for name, found, wanted in zip(LEAVES, ours, exact, strict=True):
        assert (found - wanted).norm() < 2e-3 * wanted.norm(), name


def test_more_samples_come_nearer_to_sorted_and_one_beats_sixteen_plain_ones():
    case = random_case(400, 150, 90)
    exact = case.render()[0]
    one, four, many = (psnr(case.render(spp=spp, seed=0, resolve=True)[0], exact) for spp in (1, 4, 20))
    assert psnr(case.render(spp=16, seed=0)[0], exact) < one < four - 5 < many - 5


def test_errors_do_not_line_up_in_a_grid():
    """Square blocks put all the jumps in the error between every fourth pair of columns, and of rows."""
    case = random_case(600, 240, 240)
    error = (case.render(spp=1, seed=0, resolve=True)[0] - case.render()[0])[0]
    for axis in (0, 1):
        jumps = error.diff(dim=axis).square().transpose(0, axis)[:236].reshape(59, 4, -1).mean((0, 2))
        assert jumps.max() < 2 * jumps.min()


def test_nothing_in_view_gives_the_background(device):
    case = random_case(5, 9, 6)
    case = case.but(means=case.means - torch.tensor([0, 0, 50]))
    image, alphas, _ = case.render(device, spp=1, resolve=True, backgrounds=torch.full((1, 3), 0.25))
    assert (image == 0.25).all() and not alphas.any()


@pytest.mark.parametrize("depth", ["center", "plane"])
@pytest.mark.parametrize("antialiased", [False, True])
def test_a_renderer_gives_the_same_picture_on_any_number_of_threads(depth, antialiased, threads):
    case, sh = (
        random_case(900, channels=20),
        torch.randn(900, 4, 3, generator=torch.Generator().manual_seed(0)),
    )
    splats = ls.Splats(case.means, case.quats, case.scales, case.opacities, sh, antialiased=antialiased)
    camera = ls.Camera(case.viewmats[0], case.Ks[0], case.width, case.height)
    options = {"spp": 2, "seed": 5, "resolve": True}
    plain = options | {"depth": depth, "rasterize_mode": "antialiased" if antialiased else "classic"}
    threads(1)
    rows = case.render(**plain)[0][0]
    color = case.but(colors=sh).render(sh_degree=1, render_mode="RGB+ED", **plain)[0][0]
    threads(3)
    renderer = ls.Renderer(splats, depth=depth)
    torch.testing.assert_close(renderer.rasterize(case.colors, camera, **options), rows)
    torch.testing.assert_close(renderer.color(camera, **options), color[..., :3].clamp(0, 1))
    torch.testing.assert_close(renderer.depth(camera, **options), color[..., 3])


@pytest.mark.parametrize(
    ("options", "words"), [({}, "give `spp`"), ({"spp": 1, "depth": "volume"}, "no order")]
)
def test_it_needs_samples_and_an_order(options, words):
    with pytest.raises(ls.InputError, match=words):
        random_case().render(resolve=True, **options)
