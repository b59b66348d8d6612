"""Scenes that must neither crash nor hang the kernels, nor spoil the rest of the picture."""

import math

import pytest
import torch

from langsplat_st.raster import twin
from tests.raster.scenes import assert_same_picture, assert_same_winners, on_axis, random_case

STRANGE = [math.nan, math.inf, -math.inf, 0.0, -1.0, 1e-45, 1e-20, 1e10, 1e19, 3e38]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, math.nan) for name in ("means", "quats", "scales", "opacities")),
        *((name, math.inf) for name in ("means", "quats", "scales")),
        ("quats", 0.0),
        ("opacities", -1.0),
    ],
)
def test_a_broken_gaussian_is_left_out(device, name, value):
    case = random_case()
    broken = getattr(case, name).clone()
    broken[::3] = value
    without = case.but(opacities=case.opacities * (torch.arange(len(broken)) % 3 > 0))
    assert torch.equal(
        case.but(**{name: broken}).ids(device, spp=2, seed=0), without.ids(device, spp=2, seed=0)
    )
    assert torch.equal(case.but(**{name: broken}).render(device)[0], without.render(device)[0])


@pytest.mark.parametrize("seed", range(12))
def test_strange_numbers_anywhere_give_a_finite_picture(device, seed):
    case, generator = random_case(count=300, seed=seed), torch.Generator().manual_seed(seed)
    for name in ("means", "quats", "scales", "opacities", *(("viewmats", "Ks") if seed % 3 == 0 else ())):
        values = getattr(case, name)
        strange = torch.tensor(STRANGE)[torch.randint(len(STRANGE), values.shape, generator=generator)]
        values.copy_(torch.where(torch.rand(values.shape, generator=generator) < 0.1, strange, values))
    for spp, depth in ((3, "center"), (3, "plane"), (3, "volume"), (None, "center"), (None, "plane")):
        colors, alphas, _ = case.render(device, spp=spp, depth=depth, seed=0, eps2d=0.3 * (seed % 2))
        assert ((colors >= 0) & (colors <= 1.0001) & (alphas >= 0) & (alphas <= 1)).all()
    ids = case.ids(device, seed=0)
    assert ((ids >= -1) & (ids < 300)).all()


def test_a_point_is_as_wide_as_the_blur_and_a_giant_fills_the_image(device):
    point = on_axis([0.5]).but(scales=torch.zeros(1, 3)).render(device)[1][0, ..., 0]
    assert point[32, 33] == pytest.approx(0.5 * math.exp(-1 / 0.6), abs=1e-6)
    torch.testing.assert_close(on_axis([0.5], sigma=1e8).render(device)[1], torch.full((1, 64, 64, 1), 0.5))


@pytest.mark.parametrize("sh_degree", [None, 1])
def test_no_gaussians_give_the_background(device, sh_degree):
    case = random_case(count=0)
    case = case.but(colors=torch.zeros(0, 4, 3)) if sh_degree else case
    for spp in (5, None):
        colors, alphas, _ = case.render(device, spp=spp, sh_degree=sh_degree, backgrounds=torch.ones(1, 3))
        assert (colors == 1).all() and (alphas == 0).all()
    assert (case.ids(device) == -1).all()


def test_no_cameras_give_no_pictures(device):
    assert random_case(cameras=0).render(device, spp=1)[0].shape == (0, 45, 75, 3)


@pytest.mark.parametrize(
    ("width", "height"), [(1, 1), (1, 70), (67, 1), (3, 5), (32, 32), (33, 31), (129, 2)]
)
def test_odd_image_sizes(device, width, height):
    case = random_case(width=width, height=height, channels=6)
    assert_same_winners(case.ids(device, spp=2, seed=0)[0], twin.winners(*case.exact(), 2, 0))
    expected = torch.einsum("nhw,nd->hwd", case.weights(), case.colors.double())
    assert_same_picture(case.render(device)[0][0], expected)


def test_more_candidates_than_the_cpu_lists_at_once():
    case = on_axis([0.99] * 2, width=1024, height=1024)  # 1,024 tiles, so 17,000 sheets pass 2^24
    crowd = {
        name: getattr(case, name)[[0] + [1] * 17_000] for name in ("means", "quats", "scales", "opacities")
    }
    crowd["means"][1:, 2] += torch.linspace(0, 50, 17_000)
    colors = case.but(**crowd, colors=torch.eye(2)[[0] + [1] * 17_000]).render()[0]
    assert_same_picture(colors, torch.tensor([0.99, 0.01]))
