"""`rasterization` and `visibility`: check the arguments, choose the device's stages, and chain them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from langsplat_st.raster import backends, checks, differentiable, resolving
from langsplat_st.raster.chunks import View
from langsplat_st.raster.memory import empty
from langsplat_st.raster.stages import (
    CONIC,
    DEPTH,
    DEPTHS,
    LOG2_OPACITY,
    MEAN2D,
    SHAPE_WIDTH,
    Frustum,
    Gaussians,
    Order,
    Rows,
    Sampling,
    Screen,
    Stages,
)


def rasterization(
    means: Tensor,
    quats: Tensor,
    scales: Tensor,
    opacities: Tensor,
    colors: Tensor | tuple[Tensor, Tensor],
    viewmats: Tensor,
    Ks: Tensor,
    width: int,
    height: int,
    *,
    sh_degree: int | None = None,
    backgrounds: Tensor | None = None,
    spp: int | None = None,
    seed: int | Tensor | None = None,
    resolve: bool = False,
    depth: str = "center",
    estimator: str = "two_winners",
    render_mode: str = "RGB",
    rasterize_mode: str = "classic",
    near_plane: float = 0.01,
    far_plane: float = 1e10,
    radius_clip: float = 0.0,
    eps2d: float = 0.3,
    packed: bool = False,
    absgrad: bool = False,
    **gsplat_options: Any,
) -> tuple[Tensor, Tensor, dict[str, Any]]:
    """Renders N Gaussians into C cameras, with gsplat's arguments and conventions, on a CPU or with CUDA.

    Gradients reach the Gaussians, `colors`, `backgrounds` and `viewmats`, but not `Ks`. There are no gradients with
    `depth="volume"`, or with `depth="plane"` unless `spp` is given.

    Args:
        means: [N,3], the centres, in the world frame.
        quats: [N,4], the rotations, as wxyz quaternions of any nonzero length.
        scales: [N,3], the standard deviations, in world units.
        opacities: [N], in [0, 1].
        colors: [N,D] or [C,N,D], for any D. With `sh_degree`, spherical harmonic coefficients [N,K,3] or [C,N,K,3],
            or a tuple of the first [N,1,3] and the rest [N,K-1,3], which saves joining them at each step of training.
        viewmats: [C,4,4], from world to camera coordinates; x right, y down, z forward.
        Ks: [C,3,3], the intrinsics, in pixels.
        width: The image's width, in pixels.
        height: The image's height, in pixels.
        sh_degree: The highest degree of the spherical harmonics to use, 0 to 4. With None, `colors` is blended as it
            is.
        backgrounds: [C,D], the colour behind the Gaussians. The default is zero.
        spp: Samples per pixel. None sorts the Gaussians and blends them exactly. A number renders stochastically, which
            gives an unbiased estimate of the sorted image.
        seed: Fixes the samples, whatever the number of threads. None draws a seed from torch's generator. An int64
            tensor of one element is read on the device, so that a CUDA graph can be replayed with new samples.
        resolve: With `spp`, whether to blend the winners of each small block of pixels exactly. One sample is then as
            smooth as dozens of plain ones, but the image is biased. Its gradient uses the same samples, and no
            `estimator`.
        depth: The depth by which a pixel's fragments are ordered. "center" is the camera z of the Gaussian's mean.
            "plane" is where the ray meets a plane through the mean, which avoids popping as the camera turns. "volume"
            is a collision point sampled along the ray, so that overlapping Gaussians mix; it needs `spp`.
        estimator: How gradients are estimated when `spp` is given. "two_winners" uses the two nearest fragments that a
            sample accepts. "replay" is the method of StochasticSplats. Both draw new samples for the backward pass, and
            are unbiased only for an L2 loss.
        render_mode: "RGB" renders the colours, "D" the blended depth, and "ED" the expected depth, which is the blended
            depth divided by alpha. "RGB+D" and "RGB+ED" append the depth to the colours as a last channel.
        rasterize_mode: "classic", or "antialiased", which lowers each Gaussian's opacity to compensate for the area
            that `eps2d` adds.
        near_plane: Gaussians whose centres have a smaller camera z are culled.
        far_plane: Gaussians whose centres have a larger camera z are culled.
        radius_clip: Gaussians whose radii are both at most this many pixels are culled.
        eps2d: The variance, in square pixels, that is added to every projected Gaussian.
        packed: Whether `meta` lists only the (camera, Gaussian) pairs that are in view. Its tensors then have one axis
            of pairs in place of [C,N], and `camera_ids` and `gaussian_ids` identify the pairs.
        absgrad: Whether the backward pass sets `meta["means2d"].absgrad`: the sum, over pixels, of the magnitude of
            each pixel's gradient. With `spp`, it is a sum over samples, and so is larger than the sorted one.
        **gsplat_options: `tile_size`, `channel_chunk` and `segmented` are ignored. Options for gsplat features that are
            not implemented here, such as `sparse_grad`, are accepted only at their defaults.

    Returns:
        image: float32 [C,H,W,D]. It has D+1 channels with depth appended, and one channel for depth alone.
        alphas: float32 [C,H,W,1].
        meta: A dict with `means2d` [C,N,2], `depths` [C,N], `conics` [C,N,3] and `radii` [C,N,2], which are zero for
            Gaussians out of view. It also has `opacities` [C,N], `width`, `height` and `n_cameras`.
    """
    checks.gsplat_options(gsplat_options)
    checks.one_of("depth", depth, DEPTHS)
    checks.one_of("rasterize_mode", rasterize_mode, checks.RASTERIZE_MODES)
    checks.one_of("render_mode", render_mode, checks.RENDER_MODES)
    gaussians = checks.gaussians(means, quats, scales, opacities)
    device = gaussians.means.device
    viewmats, Ks = checks.cameras(viewmats, Ks, device)
    frustum = checks.frustum(width, height, near_plane, far_plane, radius_clip, eps2d)
    if sh_degree is not None:
        sh_degree = checks.integer("sh_degree", sh_degree, 0, checks.MAX_SH_DEGREE)
    cameras = viewmats.shape[0]
    colors, *rest = _color_parts(colors, sh_degree, cameras, gaussians.means)
    if backgrounds is not None:
        backgrounds = checks.tensor("backgrounds", backgrounds, device, (cameras, colors.shape[-1]))
    checks.one_of("estimator", estimator, ("two_winners", "replay"))
    sampling, resolve = None, checks.resolvable(resolve, spp, depth)
    if spp is not None:
        sampling = Sampling(
            checks.integer("spp", spp, 1, checks.MAX_SPP),
            checks.seed_on(device, seed),
            estimator == "replay",
            resolve,
        )
    else:
        checks.sortable(depth)
    color_channels = colors.shape[-1] if render_mode.startswith("RGB") else 0
    shape = (cameras, frustum.height, frustum.width, color_channels + render_mode.endswith("D"))
    checks.fits_in_memory(shape, device)
    checks.no_gradient(Ks=Ks)

    stages = backends.stages_for(device)
    screens, orders = _projected(stages, gaussians, viewmats, Ks, frustum, depth, rasterize_mode)
    footprints, radii = screens
    dimmed = rasterize_mode == "antialiased"
    shown = footprints[..., LOG2_OPACITY].exp2() * (radii[..., 0] > 0) if dimmed else gaussians.opacities
    meta = _meta(footprints, radii, shown, frustum, packed)
    rows_of = partial(_rows, stages, screens, gaussians.means, colors, rest, sh_degree, render_mode, viewmats)
    if differentiable.needs_gradient(footprints, colors, *rest):
        rows = [rows_of(c) for c in range(cameras)]
        pairs = (meta["camera_ids"], meta["gaussian_ids"]) if packed else ...
        take = partial(_set_absgrad, meta["means2d"], pairs) if absgrad else None
        image, alphas = differentiable.blend(
            stages, screens, orders, _means2d(meta, footprints), rows, shape, sampling, take
        )
    else:
        # No backward pass will draw other samples, so only this frame's winners need to be shaded.
        shades = sh_degree is not None and color_channels
        lazy: list[Rows] = [partial(rows_of, c) if shades else rows_of(c) for c in range(cameras)]
        image, alphas, _ = differentiable.blend_forward(stages, screens, orders, lazy, shape, sampling)

    if render_mode.endswith("ED"):
        image = _own(image)
        image[..., -1:] /= alphas.clamp(min=1e-10)
    if backgrounds is not None and color_channels:
        image = _own(image)
        image[..., :color_channels].addcmul_(1 - alphas, backgrounds[:, None, None])
    return image, alphas, meta


@torch.no_grad()
def visibility(
    means: Tensor,
    quats: Tensor,
    scales: Tensor,
    opacities: Tensor,
    viewmats: Tensor,
    Ks: Tensor,
    width: int,
    height: int,
    spp: int = 1,
    seed: int | Tensor | None = None,
    *,
    depth: str = "center",
    rasterize_mode: str = "classic",
    near_plane: float = 0.01,
    far_plane: float = 1e10,
    radius_clip: float = 0.0,
    eps2d: float = 0.3,
) -> Tensor:
    """Finds which Gaussian each sample of each pixel sees.

    That Gaussian is the sample's winner. A Gaussian wins with probability equal to its blending weight. Given the same
    seed, `rasterization` averages over these same winners. Pass the result to `gather` to render any per-Gaussian
    values without rasterizing again.

    Args:
        means: [N,3], the centres, in the world frame.
        quats: [N,4], the rotations, as wxyz quaternions of any nonzero length.
        scales: [N,3], the standard deviations, in world units.
        opacities: [N], in [0, 1].
        viewmats: [C,4,4], from world to camera coordinates; x right, y down, z forward.
        Ks: [C,3,3], the intrinsics, in pixels.
        width: The image's width, in pixels.
        height: The image's height, in pixels.
        spp: The number of samples per pixel, S.
        seed: Fixes the samples, as in `rasterization`.
        depth: "center", "plane" or "volume", as in `rasterization`.
        rasterize_mode: "classic" or "antialiased", as in `rasterization`.
        near_plane: Gaussians whose centres have a smaller camera z are culled.
        far_plane: Gaussians whose centres have a larger camera z are culled.
        radius_clip: Gaussians whose radii are both at most this many pixels are culled.
        eps2d: The variance, in square pixels, that is added to every projected Gaussian.

    Returns:
        The winners' indices, int32 [C,S,H,W], with -1 where a sample sees no Gaussian.
    """
    checks.one_of("depth", depth, DEPTHS)
    checks.one_of("rasterize_mode", rasterize_mode, checks.RASTERIZE_MODES)
    gaussians = checks.gaussians(means, quats, scales, opacities)
    device = gaussians.means.device
    viewmats, Ks = checks.cameras(viewmats, Ks, device)
    frustum = checks.frustum(width, height, near_plane, far_plane, radius_clip, eps2d)
    shape = (len(viewmats), checks.integer("spp", spp, 1, checks.MAX_SPP), frustum.height, frustum.width)
    checks.fits_in_memory(shape, device)
    seed = checks.seed_on(device, seed)

    stages = backends.stages_for(device)
    ids = torch.empty(shape, dtype=torch.int32, device=device)
    for c in range(len(viewmats)):
        (footprints, radii), orders = _projected(
            stages, gaussians, viewmats[c : c + 1], Ks[c : c + 1], frustum, depth, rasterize_mode
        )
        stages.find_winners(Screen(footprints[0], radii[0]), orders[0], seed, ids[c])
    return ids


def view_colors(means: Tensor, sh: Tensor | tuple[Tensor, Tensor], degree: int, viewmat: Tensor) -> Tensor:
    """The colours [N,3] that `rasterization` would blend for one camera. A caller can append more channels."""
    means = checks.tensor("means", means, None, ("N", 3))
    parts, viewmat = (
        _color_parts(sh, degree, 1, means),
        checks.tensor("viewmat", viewmat, means.device, (4, 4)),
    )
    everywhere = torch.ones(len(means), 2, dtype=torch.int32, device=means.device)
    return differentiable.shade(backends.stages_for(means.device), means, parts, degree, viewmat, everywhere)


def _color_parts(
    colors: Tensor | tuple[Tensor, Tensor], degree: int | None, cameras: int, means: Tensor
) -> list[Tensor]:
    if isinstance(colors, tuple):
        return checks.harmonics(colors, degree, means)
    return [checks.colors(colors, degree, cameras, means)]


def resolver(
    winners: Gaussians, view: View, depth: str, places: Tensor
) -> Callable[[Tensor], tuple[Tensor, Tensor]]:
    """A function from the winners' rows [U,D] to a resolved image and its alphas. `places` [S,H,W] index `winners`."""
    stages, mode = backends.stages_for(places.device), "antialiased" if view.antialiased else "classic"
    screens, orders = _projected(stages, winners, view.viewmat[None], view.K[None], view.frustum, depth, mode)
    screen = Screen(screens.footprints[0], screens.radii[0])

    def resolved(rows: Tensor) -> tuple[Tensor, Tensor]:
        rows = checks.tensor("rows", rows.detach(), places.device, (len(winners.means), "D"))
        checks.fits_in_memory(shape := (*places.shape[1:], rows.shape[1]), places.device)
        image, alphas = empty(shape, places.device), empty((*shape[:2], 1), places.device)
        resolving.blend(backends.stages_for(places.device), screen, orders[0], places, rows, image, alphas)
        return image, alphas

    return resolved


def _projected(
    stages: Stages,
    gaussians: Gaussians,
    viewmats: Tensor,
    Ks: Tensor,
    frustum: Frustum,
    depth: str,
    rasterize_mode: str,
) -> tuple[Screen, list[Order]]:
    screens, mode = differentiable.project(stages, gaussians, viewmats, Ks, frustum), DEPTHS.index(depth)
    if rasterize_mode == "antialiased":
        screens = differentiable.antialiased(screens, frustum.eps2d)
    orders = []
    for c in range(viewmats.shape[0]):
        orders.append(Order(mode, viewmats.new_empty(gaussians.means.shape[0] if mode else 0, SHAPE_WIDTH)))
        if mode:
            stages.orient(gaussians, viewmats[c], Ks[c], screens.radii[c], orders[c].shapes)
    return screens, orders


def _own(image: Tensor) -> Tensor:
    """An image that may be changed in place: a copy, if the backward pass needs the original."""
    return image.clone() if image.requires_grad else image


def _set_absgrad(means2d: Any, pairs: Any, values: Tensor) -> None:
    means2d.absgrad = values[pairs]


def _means2d(meta: dict[str, Any], footprints: Tensor) -> Tensor:
    """The centres [C,N,2], derived from `meta["means2d"]`, whose gradient gsplat's densification strategies read."""
    if meta["camera_ids"] is None:
        return meta["means2d"]
    return (
        footprints[..., MEAN2D]
        .detach()
        .index_put((meta["camera_ids"], meta["gaussian_ids"]), meta["means2d"])
    )


def _rows(
    stages: Stages,
    screens: Screen,
    means: Tensor,
    colors: Tensor,
    rest: list[Tensor],
    sh_degree: int | None,
    render_mode: str,
    viewmats: Tensor,
    camera: int,
    won: Tensor | None = None,
) -> Tensor:
    """What one camera blends, as [N,D]: colours, depth, or both. Rows outside the mask `won` may hold anything."""
    if not render_mode.startswith("RGB"):
        return screens.footprints[camera, :, DEPTH, None].contiguous()
    rows = colors[camera] if colors.ndim == (3 if sh_degree is None else 4) else colors
    if sh_degree is not None:
        rows = differentiable.shade(
            stages, means, [rows, *rest], sh_degree, viewmats[camera], screens.radii[camera], won
        )
    return (
        rows if render_mode == "RGB" else torch.cat([rows, screens.footprints[camera, :, DEPTH, None]], dim=1)
    )


def _meta(
    footprints: Tensor, radii: Tensor, opacities: Tensor, frustum: Frustum, packed: bool
) -> dict[str, Any]:
    cameras = radii.shape[0]
    camera_ids = gaussian_ids = None
    opacities = opacities.expand(cameras, -1)
    if packed:
        camera_ids, gaussian_ids = pairs = radii[..., 0].nonzero(as_tuple=True)
        footprints, radii, opacities = footprints[pairs], radii[pairs], opacities[pairs]
    return {
        "means2d": footprints[..., MEAN2D],
        "depths": footprints[..., DEPTH],
        "conics": footprints[..., CONIC],
        "radii": radii,
        "opacities": opacities,
        "camera_ids": camera_ids,
        "gaussian_ids": gaussian_ids,
        "width": frustum.width,
        "height": frustum.height,
        "n_cameras": cameras,
    }
