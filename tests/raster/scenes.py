"""Small scenes for the rasterizer's tests, and what the twin makes of them."""

import math
from dataclasses import dataclass, replace

import torch

import langsplat_st as ls
from langsplat_st.raster import twin


@dataclass
class Case:
    means: torch.Tensor
    quats: torch.Tensor
    scales: torch.Tensor
    opacities: torch.Tensor
    colors: torch.Tensor
    viewmats: torch.Tensor
    Ks: torch.Tensor
    width: int
    height: int

    def but(self, **changes):
        return replace(self, **changes)

    def to(self, target):
        return replace(self, **{k: v.to(target) for k, v in vars(self).items() if torch.is_tensor(v)})

    def render(self, device="cpu", **options):
        options = {k: v.to(device) if torch.is_tensor(v) else v for k, v in options.items()}
        colors, alphas, meta = ls.rasterization(**vars(self.to(device)), **options)
        return colors.cpu(), alphas.cpu(), {k: v.cpu() if torch.is_tensor(v) else v for k, v in meta.items()}

    def ids(self, device="cpu", **options):
        arguments = {k: v for k, v in vars(self.to(device)).items() if k != "colors"}
        return ls.visibility(**arguments, **options).cpu()

    def exact(self, camera=0):
        """The twin's alphas [N,H,W] and depths [N], in float64."""
        s = self.to(torch.float64)
        projection = twin.project(
            s.means, s.quats, s.scales, s.viewmats[camera], s.Ks[camera], s.width, s.height
        )
        return twin.alphas(projection, s.opacities, s.width, s.height), projection.depths

    def weights(self, camera=0):
        return twin.weights(*self.exact(camera))


def random_case(count=150, width=75, height=45, channels=3, cameras=1, seed=0):
    """Tiny to huge, faint to opaque, some off to the side and some behind the camera."""
    generator = torch.Generator().manual_seed(seed)

    def uniform(*shape):
        return torch.rand(*shape, generator=generator)

    viewmats = torch.eye(4).repeat(cameras, 1, 1)
    viewmats[:, :3, :3] = twin.rotations(
        torch.cat([torch.ones(cameras, 1), 0.3 * uniform(cameras, 3) - 0.15], 1)
    )
    viewmats[:, :3, 3] = uniform(cameras, 3) - 0.5
    focal = 0.8 * max(width, height)
    return Case(
        means=uniform(count, 3) * torch.tensor([7.0, 5, 7]) - torch.tensor([3.5, 2.5, 1]),
        quats=torch.randn(count, 4, generator=generator),
        scales=torch.exp(4 * uniform(count, 1) + 1.5 * uniform(count, 3) - 5.2),
        opacities=(1.1 * uniform(count)).clamp(max=1),
        colors=uniform(count, channels),
        viewmats=viewmats,
        Ks=torch.tensor([[focal, 0, 0.45 * width], [0, 1.1 * focal, 0.6 * height], [0, 0, 1]]).repeat(
            cameras, 1, 1
        ),
        width=width,
        height=height,
    )


def on_axis(opacities, depths=None, sigma=1e6, width=64, height=64):
    """Round Gaussians centred on one pixel, `sigma` pixels wide after the blur. By default, flat sheets.

    Each has a channel of its own, so the picture shows the blending weights.
    """
    count, focal = len(opacities), 100.0
    z = torch.tensor(depths or range(1, count + 1), dtype=torch.float32)
    return Case(
        means=torch.nn.functional.pad(z[:, None], (2, 0)),
        quats=torch.tensor([1.0, 0, 0, 0]).repeat(count, 1),
        scales=(z[:, None] * math.sqrt(sigma**2 - 0.3) / focal).repeat(1, 3),
        opacities=torch.tensor(opacities),
        colors=torch.eye(count),
        viewmats=torch.eye(4)[None],
        Ks=torch.tensor([[[focal, 0, width // 2 + 0.5], [0, focal, height // 2 + 0.5], [0, 0, 1]]]),
        width=width,
        height=height,
    )


def assert_same_picture(actual, expected, tolerance=2e-4):
    """For values in [0, 1]. A pixel stops at a transmittance of 1e-4, and rounding gets as much again.

    Rounding can also carry a fragment across the cut-off, which changes its pixel by up to 1/255.
    """
    error = (actual - expected).abs().flatten(0, -2).amax(-1)
    assert error.max() < tolerance + 1 / 255
    assert (error > tolerance).sum() <= 1 + 1e-3 * len(error)


def assert_same_winners(actual, expected):
    """A draw within rounding of alpha can go either way: about 1e-5 of them, for each of ten layers."""
    assert actual.shape == expected.shape
    assert (actual != expected).sum() <= 1 + 1e-4 * actual.numel()


def twins_weights(case, ids, depth):
    """Those of resolving the winners `ids` [S,H,W]."""
    s, margin = case.to(torch.float64), twin.RESOLVED_MARGIN
    projection = twin.project(s.means, s.quats, s.scales, s.viewmats[0], s.Ks[0], s.width, s.height)
    size, K = (s.width + 2 * margin, s.height + 2 * margin), s.Ks[0].clone()
    K[:2, 2] += margin
    alpha = twin.alphas(
        projection._replace(means2d=projection.means2d + margin), s.opacities, *size, limited=False
    )
    depths = projection.depths
    if depth == "plane":
        depths = twin.plane_depths(s.means, s.quats, s.scales, s.viewmats[0], K, *size)
    return twin.resolved_weights(alpha, depths.detach(), ids)
