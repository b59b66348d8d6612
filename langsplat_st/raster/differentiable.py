"""Autograd wrappers for the stages. Each handles all the cameras of a call, except `shade`, which takes one.

Each step is a plain function that goes through autograd only when a gradient is needed, because on a GPU autograd's
overhead is as long as a kernel's run time.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import Function, once_differentiable

from langsplat_st.raster import checks, resolving
from langsplat_st.raster.memory import empty
from langsplat_st.raster.stages import (
    ABSOLUTE,
    CONIC,
    FOOTPRINT_WIDTH,
    LOG2_OPACITY,
    MEAN2D,
    Blended,
    BlendGradient,
    Frustum,
    Gaussians,
    Harmonics,
    Order,
    Rows,
    Sampling,
    Screen,
    Stages,
)
from langsplat_st.support import timing

_OTHER_SEED = 0x9E3779B97F4A7C15


def needs_gradient(*tensors: Tensor) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


def project(stages: Stages, gaussians: Gaussians, viewmats: Tensor, Ks: Tensor, frustum: Frustum) -> Screen:
    """The screens of all the cameras, stacked along a first axis."""
    with timing.stage("projection"):
        if needs_gradient(*gaussians, viewmats):
            return Screen(*_Project.apply(stages, frustum, viewmats, Ks, *gaussians))
        return _project_forward(stages, gaussians, viewmats, Ks, frustum)


def antialiased(screens: Screen, eps2d: float) -> Screen:
    """Lowers each Gaussian's opacity to compensate for the area that the `eps2d` blur adds, as in Mip-Splatting."""
    footprints, (a, b, c) = screens.footprints.clone(), screens.footprints[..., CONIC].unbind(-1)
    # det(covariance - eps I) / det(covariance) = det(I - eps conic).
    ratio = (1 - eps2d * a) * (1 - eps2d * c) - (eps2d * b).square()
    footprints[..., LOG2_OPACITY] += 0.5 * ratio.clamp(min=1e-12).log2()
    return Screen(footprints, screens.radii * (footprints[..., LOG2_OPACITY, None] >= math.log2(1 / 255)))


def shade(
    stages: Stages,
    means: Tensor,
    sh: Harmonics,
    degree: int,
    viewmat: Tensor,
    radii: Tensor,
    won: Tensor | None = None,
) -> Tensor:
    """The colours [N,3] seen from one camera. Rows outside the mask `won` may hold anything."""
    if needs_gradient(means, *sh, viewmat):
        return _Shade.apply(stages, degree, viewmat, radii, means, *sh)
    rgb = torch.empty_like(means)
    stages.shade(means, sh, degree, viewmat, radii, won, rgb)
    return rgb


def blend(
    stages: Stages,
    screens: Screen,
    orders: Sequence[Order],
    means2d: Tensor,
    rows: Sequence[Tensor],
    shape: tuple[int, ...],
    sampling: Sampling | None,
    take_absgrad: Callable[[Tensor], None] | None,
) -> tuple[Tensor, Tensor]:
    """The image, of `shape`, and its alphas. `means2d` equals the footprints' centres, and receives their gradient.

    The backward pass hands `take_absgrad` [C,N,2]: the sum over pixels of the magnitude of that gradient.
    """
    return _Blend.apply(
        stages, orders, sampling, shape, take_absgrad, screens.radii, screens.footprints, means2d, *rows
    )


def blend_forward(
    stages: Stages,
    screens: Screen,
    orders: Sequence[Order],
    rows: Sequence[Rows],
    shape: tuple[int, ...],
    sampling: Sampling | None,
) -> tuple[Tensor, Tensor, list[object]]:
    """`blend` without autograd. It also returns each camera's `Blended.lists`, for the backward pass."""
    device = screens.radii.device
    image, alphas = empty(shape, device), empty((*shape[:3], 1), device)
    with timing.stage("blending", fine=True):
        lists = [
            _resolved(stages, _screen(screens, c), orders[c], rows[c], sampling, image[c], alphas[c])
            if sampling and sampling.resolve
            else stages.blend(_screen(screens, c), orders[c], rows[c], sampling, image[c], alphas[c])
            for c in range(shape[0])
        ]
    return image, alphas, lists


def _resolved(
    stages: Stages,
    screen: Screen,
    order: Order,
    rows: Rows,
    sampling: Sampling,
    image: Tensor,
    alphas: Tensor,
) -> Tensor:
    """Returns the winners, which the backward pass blends again."""
    checks.fits_in_memory(shape := (sampling.spp, *image.shape[:2]), image.device)
    ids = empty(shape, image.device, torch.int32)
    stages.find_winners(screen, order, sampling.seed, ids)
    resolving.blend(
        stages, screen, order, ids, rows if isinstance(rows, Tensor) else rows(None), image, alphas
    )
    return ids


def gather(stages: Stages, ids: Tensor, rows: Tensor) -> Tensor:
    """The mean of the `rows` that int32 `ids` [S,H,W] or [C,S,H,W] index, as [H,W,D] or [C,H,W,D]."""
    if needs_gradient(rows):
        return _Gather.apply(stages, ids, rows)
    images = empty((*ids.shape[:-3], *ids.shape[-2:], rows.shape[1]), rows.device)
    for buffer, image in _by_camera(ids, images):
        stages.gather(buffer, rows, image)
    return images


def _by_camera(ids: Tensor, images: Tensor) -> Iterable[tuple[Tensor, Tensor]]:
    return [(ids, images)] if ids.ndim == 3 else zip(ids, images, strict=True)


def _screen(screens: Screen, camera: int) -> Screen:
    return Screen(screens.footprints[camera], screens.radii[camera])


def _project_forward(
    stages: Stages, gaussians: Gaussians, viewmats: Tensor, Ks: Tensor, frustum: Frustum
) -> Screen:
    pairs, device = (viewmats.shape[0], gaussians.means.shape[0]), viewmats.device
    checks.fits_in_memory((*pairs, FOOTPRINT_WIDTH + 2), device)
    screens = Screen(empty((*pairs, FOOTPRINT_WIDTH), device), empty((*pairs, 2), device, torch.int32))
    for c in range(pairs[0]):
        stages.project(gaussians, viewmats[c], Ks[c], frustum, _screen(screens, c))
    return screens


class _Project(Function):
    @staticmethod
    def forward(
        ctx: Any, stages: Stages, frustum: Frustum, viewmats: Tensor, Ks: Tensor, *gaussians: Tensor
    ) -> tuple[Tensor, Tensor]:
        footprints, radii = _project_forward(stages, Gaussians(*gaussians), viewmats, Ks, frustum)
        ctx.stages, ctx.frustum = stages, frustum
        ctx.save_for_backward(viewmats, Ks, footprints, radii, *gaussians)
        ctx.mark_non_differentiable(radii)
        return footprints, radii

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, v_footprints: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        viewmats, Ks, footprints, radii, *gaussians = ctx.saved_tensors
        out = Gaussians(*map(torch.zeros_like, gaussians))
        v_viewmats = torch.zeros_like(viewmats) if ctx.needs_input_grad[2] else None
        for c, screen in enumerate(map(Screen, footprints, radii)):
            camera = viewmats[c], Ks[c], ctx.frustum
            v_affine = None if v_viewmats is None else footprints.new_zeros(footprints.shape[1], 12)
            with timing.stage("projection", fine=True):
                ctx.stages.project_backward(
                    Gaussians(*gaussians), *camera, screen, v_footprints[c].contiguous(), out, v_affine
                )
            if v_viewmats is not None and v_affine is not None:
                # Adding dV to the view matrix has the effect of adding R^-1 dV to an affine map of the world.
                v_viewmats[c, :3] = _inverse_rotation(viewmats[c]).T @ v_affine.sum(0).view(3, 4)
        return None, None, v_viewmats, None, *out


class _Shade(Function):
    @staticmethod
    def forward(
        ctx: Any, stages: Stages, degree: int, viewmat: Tensor, radii: Tensor, means: Tensor, *sh: Tensor
    ) -> Tensor:
        rgb = shade(stages, means, sh, degree, viewmat, radii)
        ctx.stages, ctx.degree = stages, degree
        ctx.save_for_backward(means, viewmat, rgb, *sh)
        return rgb

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, v_rgb: Tensor) -> tuple[Tensor | None, ...]:
        means, viewmat, rgb, *sh = ctx.saved_tensors
        v_means, *v_sh = map(torch.empty_like, (means, *sh))
        ctx.stages.shade_backward(means, sh, ctx.degree, viewmat, rgb, v_rgb.contiguous(), v_sh, v_means)
        v_viewmat = None
        if ctx.needs_input_grad[2]:
            # A colour depends on the mean minus the eye, and the eye is at -R^-1 t.
            inverse, v_viewmat = _inverse_rotation(viewmat), torch.zeros_like(viewmat)
            v_viewmat[:3, 3] = v_means.sum(0) @ inverse
            v_viewmat[:3, :3] = v_viewmat[:3, 3].outer(-inverse @ viewmat[:3, 3])
        return None, None, v_viewmat, None, v_means, *v_sh


class _Blend(Function):
    @staticmethod
    def forward(
        ctx: Any,
        stages: Stages,
        orders: Sequence[Order],
        sampling: Sampling | None,
        shape: tuple[int, ...],
        take_absgrad: Callable[[Tensor], None] | None,
        radii: Tensor,
        footprints: Tensor,
        means2d: Tensor,
        *rows: Tensor,
    ) -> tuple[Tensor, Tensor]:
        image, alphas, ctx.lists = blend_forward(
            stages, Screen(footprints, radii), orders, rows, shape, sampling
        )
        ctx.stages, ctx.orders, ctx.sampling, ctx.take_absgrad = stages, orders, sampling, take_absgrad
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
            picture, opacity = (None, None) if image is None else (image[c], alphas[c])
            forward = Blended(rows[c], picture, opacity, ctx.lists[c])
            with timing.stage("blending", fine=True):
                if ctx.sampling and ctx.sampling.resolve:
                    resolving.blend_backward(
                        ctx.stages, screen, ctx.orders[c], ctx.lists[c], rows[c], gradient
                    )
                    continue
                ctx.stages.blend_backward(
                    screen,
                    ctx.orders[c],
                    _independent(ctx.sampling),
                    forward,
                    gradient,
                    bool(ctx.take_absgrad),
                )
        if ctx.take_absgrad:
            ctx.take_absgrad(v_footprints[..., ABSOLUTE].clone())
        v_means2d = v_footprints[..., MEAN2D].clone()
        v_footprints[..., MEAN2D] = v_footprints[..., ABSOLUTE] = 0
        return None, None, None, None, None, None, v_footprints, v_means2d, *v_rows


class _Gather(Function):
    @staticmethod
    def forward(ctx: Any, stages: Stages, ids: Tensor, rows: Tensor) -> Tensor:
        ctx.stages, ctx.shape = stages, rows.shape
        ctx.save_for_backward(ids)
        return gather(stages, ids, rows)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, v_images: Tensor) -> tuple[Tensor | None, ...]:
        v_rows = v_images.new_zeros(ctx.shape)
        for ids, v_image in _by_camera(ctx.saved_tensors[0], v_images.contiguous()):
            ctx.stages.gather_backward(ids, v_image, v_rows)
        return None, None, v_rows


def _inverse_rotation(viewmat: Tensor) -> Tensor:
    """By cross products, since a general solver makes the host wait for a GPU."""
    rows = viewmat[:3, :3]
    columns = torch.linalg.cross(rows.roll(-1, 0), rows.roll(-2, 0))
    return columns.T / (rows[0] @ columns[0])


def _independent(sampling: Sampling | None) -> Sampling | None:
    """Changes the seed for the backward pass.

    The image's gradient depends on the forward pass's noise. Reusing the same samples would correlate the two and bias
    the result.
    """
    if sampling is None:
        return None
    signed = isinstance(sampling.seed, Tensor)
    return sampling._replace(seed=sampling.seed ^ (_OTHER_SEED - 2**64 if signed else _OTHER_SEED))
