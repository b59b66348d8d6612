"""The stages on a CPU: thin calls into the compiled kernels."""

from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from langsplat_st.raster.stages import (
    Blended,
    BlendGradient,
    Frustum,
    Gaussians,
    Harmonics,
    Order,
    Rows,
    Sampling,
    Screen,
    Seed,
)
from langsplat_st.support import timing
from langsplat_st.support.errors import SetupError


@cache
def _kernels() -> ModuleType:
    try:
        baseline = import_module("langsplat_st.raster._cpu")
    except ModuleNotFoundError as error:
        raise SetupError(
            "langsplat_st was imported from a source folder that has no compiled CPU kernels. Run "
            "`pip install -e .` there, or start Python in another folder to use an installed copy."
        ) from error
    return import_module("langsplat_st.raster._cpu_avx2") if baseline.processor_has_avx2() else baseline


def run(name: str, *arguments: Tensor | float) -> Any:
    """Calls a kernel of kernels/cpu/module.cpp."""
    arrays = (a.detach().numpy() if isinstance(a, Tensor) else a for a in arguments)
    result = getattr(_kernels(), name)(*arrays, torch.get_num_threads())
    timing.credit("binning", _kernels().take_binning_seconds())
    timing.credit("gathering", _kernels().take_gathering_seconds())
    return result


def _number(seed: Seed) -> int:
    return int(seed) % 2**64


class CpuStages:
    def __init__(self, ids: Tensor | None = None) -> None:
        """If a screen holds only some of a scene's Gaussians, int32 `ids` says which. Rows and winners go by them."""
        self._ids = torch.empty(0, dtype=torch.int32, device="cpu") if ids is None else ids

    def project(
        self, gaussians: Gaussians, viewmat: Tensor, K: Tensor, frustum: Frustum, out: Screen
    ) -> None:
        run("project", *gaussians, viewmat, K, *frustum, *out)

    def orient(self, gaussians: Gaussians, viewmat: Tensor, K: Tensor, radii: Tensor, shapes: Tensor) -> None:
        run("orient", *gaussians[:3], viewmat, K, radii, shapes)

    def shade(
        self,
        means: Tensor,
        sh: Harmonics,
        degree: int,
        viewmat: Tensor,
        radii: Tensor,
        won: Tensor | None,
        rgb: Tensor,
    ) -> None:
        run("shade", means, *_both(sh), degree, viewmat, radii, rgb)

    def blend(
        self,
        screen: Screen,
        order: Order,
        rows: Rows,
        sampling: Sampling | None,
        image: Tensor,
        alphas: Tensor,
    ) -> None:
        rows = rows if isinstance(rows, Tensor) else rows(None)
        if sampling is None:
            run("blend_sorted", *screen, *order, self._ids, rows, image, alphas)
        else:
            run(
                "blend_stochastic",
                *screen,
                *order,
                self._ids,
                rows,
                sampling.spp,
                _number(sampling.seed),
                image,
                alphas,
            )

    def find_winners(self, screen: Screen, order: Order, seed: Seed, ids: Tensor) -> None:
        run("find_winners", *screen, *order, self._ids, _number(seed), ids)

    def gather(self, ids: Tensor, rows: Tensor, image: Tensor) -> None:
        run("gather", ids, rows, image, image[:0])

    def project_backward(
        self,
        gaussians: Gaussians,
        viewmat: Tensor,
        K: Tensor,
        frustum: Frustum,
        screen: Screen,
        v_footprints: Tensor,
        out: Gaussians,
        v_affine: Tensor | None,
    ) -> None:
        run(
            "project_backward",
            *gaussians,
            viewmat,
            K,
            frustum.width,
            frustum.height,
            *screen,
            v_footprints,
            *out,
            v_footprints.new_empty(0, 12) if v_affine is None else v_affine,
        )

    def shade_backward(
        self,
        means: Tensor,
        sh: Harmonics,
        degree: int,
        viewmat: Tensor,
        rgb: Tensor,
        v_rgb: Tensor,
        v_sh: Harmonics,
        v_means: Tensor,
    ) -> None:
        run("shade_backward", means, *_both(sh), degree, viewmat, rgb, v_rgb, *_both(v_sh), v_means)

    def blend_backward(
        self,
        screen: Screen,
        order: Order,
        sampling: Sampling | None,
        forward: Blended,
        gradient: BlendGradient,
        absolute: bool,
    ) -> None:
        rows, image, alphas, _ = forward
        if sampling is None:
            assert image is not None and alphas is not None
            run("blend_sorted_backward", *screen, rows, image, alphas, *gradient, absolute)
        else:
            spp, seed, replay, _ = sampling
            run("blend_stochastic_backward", *screen, *order, rows, spp, _number(seed), replay, *gradient)

    def resolve(
        self, screen: Screen, order: Order, ids: Tensor, rows: Tensor, image: Tensor, alphas: Tensor
    ) -> None:
        run("resolve", *screen, *order, ids, rows, image, alphas)

    def resolve_backward(
        self, screen: Screen, order: Order, ids: Tensor, rows: Tensor, gradient: BlendGradient
    ) -> None:
        run("resolve_backward", *screen, *order, ids, rows, *gradient)

    def gather_backward(self, ids: Tensor, v_image: Tensor, v_rows: Tensor) -> None:
        for plane in ids:
            v_rows.index_add_(0, plane[plane >= 0], v_image[plane >= 0], alpha=1 / len(ids))

    def photo_loss(
        self, render: Tensor, photo: Tensor, ssim_share: float, losses: Tensor, slopes: Tensor
    ) -> None:
        run("photo_loss", render, photo, ssim_share, losses, slopes)

    def photo_loss_backward(
        self,
        render: Tensor,
        photo: Tensor,
        ssim_share: float,
        slopes: Tensor,
        v_loss: Tensor,
        v_render: Tensor,
    ) -> None:
        run("photo_loss_backward", render, photo, ssim_share, slopes, float(v_loss), v_render)


def _both(sh: Harmonics) -> Harmonics:
    return sh if len(sh) > 1 else (sh[0], sh[0].new_empty(0, 0, 3))
