"""Projection and spherical harmonics against gsplat's own torch code."""

import pytest
import torch

from langsplat_st.raster import twin
from tests.raster.scenes import on_axis, random_case


@pytest.fixture
def gsplat():
    """Imported late, so that the other tests run without it."""
    from gsplat.cuda import _torch_impl

    return _torch_impl


def gsplat_projection(gsplat, case, **options):
    s = case.to(torch.float64)
    covariances, _ = gsplat._quat_scale_to_covar_preci(s.quats, s.scales, compute_preci=False)
    return gsplat._fully_fused_projection(
        s.means, covariances, s.viewmats, s.Ks, s.width, s.height, **options
    )


@pytest.mark.parametrize("options", [{}, {"eps2d": 0.1, "near_plane": 1.0, "far_plane": 4.0}])
def test_projection_matches_gsplat(gsplat, device, options):
    case = random_case(count=1003, cameras=2)
    radii, means2d, depths, conics, _ = gsplat_projection(gsplat, case, **options)
    meta = case.render(device, spp=1, **options)[2]
    seen = meta["radii"][..., 0] > 0
    assert seen.sum() > 300
    # Float32 keeps 7 digits, and the nearest Gaussians lose two of them in the move to the camera's frame.
    torch.testing.assert_close(meta["means2d"][seen].double(), means2d[seen], rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(meta["depths"][seen].double(), depths[seen], rtol=0, atol=2e-6)
    assert ((meta["conics"] - conics).norm(dim=-1) / conics.norm(dim=-1))[seen].max() < 2e-4
    assert (meta["radii"] <= radii * 1.0001)[
        seen
    ].all()  # gsplat's torch code does not shrink them by opacity


def test_only_gaussians_that_touch_no_pixel_are_culled(device):
    case = random_case(count=600)
    culled = case.render(device, spp=1)[2]["radii"][0, :, 0] == 0
    assert culled.sum() > 100
    assert case.exact()[0][culled].max() == 0


def test_twin_projection_matches_gsplat(gsplat):
    case = random_case().to(torch.float64)
    _, means2d, depths, conics, _ = gsplat_projection(gsplat, case)
    ours = twin.project(
        case.means, case.quats, case.scales, case.viewmats[0], case.Ks[0], case.width, case.height
    )
    torch.testing.assert_close(ours.means2d, means2d[0])
    torch.testing.assert_close(ours.depths, depths[0])
    torch.testing.assert_close(ours.covariances.inverse().flatten(1)[:, [0, 1, 3]], conics[0])


@pytest.mark.parametrize("degree", range(5))
def test_harmonics_match_gsplat(gsplat, device, degree):
    generator = torch.Generator().manual_seed(degree)
    sh = 0.5 * torch.randn(1, 25, 3, generator=generator)
    viewmats = torch.eye(4).repeat(40, 1, 1)  # cameras on all sides of one sheet at the origin
    viewmats[:, :3, :3] = twin.rotations(torch.randn(40, 4, generator=generator))
    viewmats[:, :3, 3] = torch.tensor([0.3, -0.2, 2])
    case = on_axis([0.99], width=4, height=4)
    case = case.but(means=torch.zeros(1, 3), colors=sh, viewmats=viewmats, Ks=case.Ks.repeat(40, 1, 1))

    directions = -viewmats.inverse()[:, :3, 3]
    expected = (gsplat._spherical_harmonics(degree, directions, sh.expand(40, -1, -1)) + 0.5).clamp(min=0)
    colors, alphas, _ = case.render(device, sh_degree=degree, spp=4, seed=0)
    torch.testing.assert_close((colors / alphas)[:, 0, 0], expected, rtol=0, atol=1e-5)
    twins = torch.cat([twin.shade(sh, degree, case.means, viewmat) for viewmat in viewmats])
    torch.testing.assert_close(twins, expected, rtol=0, atol=1e-5)
