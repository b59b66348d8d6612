"""The stages as steps of autograd, each for all the cameras of a call."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import Function, once_differentiable

from langsplat_st import timing
from langsplat_st.raster import checks, cpu
from langsplat_st.raster.memory import empty
from langsplat_st.raster.stages import (
    CONIC,
    FOOTPRINT_WIDTH,
    LOG2_OPACITY,
    MEAN2D,
    BlendGradient,
    Frustum,
    Gaussians,
    Order,
    Sampling,
    Screen,
    Stages,
)


def project(stages: Stages, gaussians: Gaussians, viewmats: Tensor, Ks: Tensor, frustum: Frustum) -> Screen:
    """The screens of all the cameras, stacked along a first axis."""
    with timing.stage("projection"):
        return Screen(*_Project.apply(stages, frustum, viewmats, Ks, *gaussians))


def antialiased(screens: Screen, eps2d: float) -> Screen:
    """Dims each Gaussian by as much as the blur has widened it, as in Mip-Splatting."""
    footprints, (a, b, c) = screens.footprints.clone(), screens.footprints[..., CONIC].unbind(-1)
    # det(covariance - eps I) / det(covariance) = det(I - eps conic).
    ratio = (1 - eps2d * a) * (1 - eps2d * c) - (eps2d * b).square()
    footprints[..., LOG2_OPACITY] += 0.5 * ratio.clamp(min=1e-12).log2()
    return Screen(footprints, screens.radii * (footprints[..., LOG2_OPACITY, None] >= math.log2(1 / 255)))


def shade(stages: Stages, means: Tensor, sh: Tensor, degree: int, viewmat: Tensor, radii: Tensor) -> Tensor:
    """[N,3], for one camera."""
    return _Shade.apply(stages, degree, viewmat, radii, means, sh)


def blend(
    stages: Stages,
    screens: Screen,
    orders: Sequence[Order],
    means2d: Tensor,
    rows: Sequence[Tensor],
    shape: tuple[int, ...],
    sampling: Sampling | None,
) -> tuple[Tensor, Tensor]:
    """The image, of `shape`, and its alphas. `means2d` repeats the footprints' centres, and gets their gradient."""
    return _Blend.apply(stages, orders, sampling, shape, screens.radii, screens.footprints, means2d, *rows)


class _Project(Function):
    @staticmethod
    def forward(
        ctx: Any, stages: Stages, frustum: Frustum, viewmats: Tensor, Ks: Tensor, *gaussians: Tensor
    ) -> tuple[Tensor, Tensor]:
        pairs = (len(viewmats), len(gaussians[0]))
        checks.fits_in_memory((*pairs, FOOTPRINT_WIDTH + 2), viewmats.device)
        footprints = empty((*pairs, FOOTPRINT_WIDTH), viewmats.device)
        radii = viewmats.new_empty((*pairs, 2), dtype=torch.int32)
        for c, screen in enumerate(map(Screen, footprints, radii)):
            stages.project(Gaussians(*gaussians), viewmats[c], Ks[c], frustum, screen)
        ctx.stages, ctx.frustum = stages, frustum
        ctx.save_for_backward(viewmats, Ks, footprints, radii, *gaussians)
        ctx.mark_non_differentiable(radii)
        return footprints, radii

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, v_footprints: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        viewmats, Ks, footprints, radii, *gaussians = ctx.saved_tensors
        out = Gaussians(*map(torch.zeros_like, gaussians))
        for c, screen in enumerate(map(Screen, footprints, radii)):
            camera = viewmats[c], Ks[c], ctx.frustum
            with timing.stage("projection", fine=True):
                ctx.stages.project_backward(
                    Gaussians(*gaussians), *camera, screen, v_footprints[c].contiguous(), out
                )
        return None, None, None, None, *out


class _Shade(Function):
    @staticmethod
    def forward(
        ctx: Any, stages: Stages, degree: int, viewmat: Tensor, radii: Tensor, means: Tensor, sh: Tensor
    ) -> Tensor:
        rgb = torch.empty_like(means)
        stages.shade(means, sh, degree, viewmat, radii, rgb)
        ctx.stages, ctx.degree = stages, degree
        ctx.save_for_backward(means, sh, viewmat, rgb)
        return rgb

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, v_rgb: Tensor) -> tuple[Tensor | None, ...]:
        means, sh, viewmat, rgb = ctx.saved_tensors
        v_means, v_sh = torch.empty_like(means), torch.empty_like(sh)
        ctx.stages.shade_backward(means, sh, ctx.degree, viewmat, rgb, v_rgb.contiguous(), v_sh, v_means)
        return None, None, None, None, v_means, v_sh


class _Blend(Function):
    @staticmethod
    def forward(
        ctx: Any,
        stages: Stages,
        orders: Sequence[Order],
        sampling: Sampling | None,
        shape: tuple[int, ...],
        radii: Tensor,
        footprints: Tensor,
        means2d: Tensor,
        *rows: Tensor,
    ) -> tuple[Tensor, Tensor]:
        image, alphas = empty(shape, radii.device), empty((*shape[:3], 1), radii.device)
        for c, screen in enumerate(map(Screen, footprints, radii)):
            if sampling is None:
                cpu.blend_sorted(screen, orders[c], rows[c], image[c], alphas[c])
            else:
                stages.blend(screen, orders[c], rows[c], sampling.spp, sampling.seed, image[c], alphas[c])
        ctx.stages, ctx.orders, ctx.sampling = stages, orders, sampling
        ctx.save_for_backward(
            footprints, radii, *((image, alphas) if sampling is None else (None, None)), *rows
        )
        return image, alphas

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, v_image: Tensor, v_alphas: Tensor) -> tuple[Tensor | None, ...]:
        footprints, radii, image, alphas, *rows = ctx.saved_tensors
        checks.has_gradient(ctx.orders, ctx.sampling)
        v_footprints, *v_rows = (empty(part.shape, part.device).zero_() for part in (footprints, *rows))
        for c, screen in enumerate(map(Screen, footprints, radii)):
            gradient = BlendGradient(
                v_image[c].contiguous(), v_alphas[c].contiguous(), v_rows[c], v_footprints[c]
            )
            if ctx.sampling is None:
                cpu.blend_sorted_backward(screen, rows[c], image[c], alphas[c], gradient)
            else:
                ctx.stages.blend_backward(
                    screen, ctx.orders[c], rows[c], _independent(ctx.sampling), gradient
                )
        v_means2d = v_footprints[..., MEAN2D].clone()
        v_footprints[..., MEAN2D] = 0
        return None, None, None, None, None, v_footprints, v_means2d, *v_rows


def _independent(sampling: Sampling) -> Sampling:
    """Other samples than the forward pass's. With the same ones, their noise would meet itself and add a bias."""
    return sampling._replace(seed=sampling.seed ^ 0x9E3779B97F4A7C15)
