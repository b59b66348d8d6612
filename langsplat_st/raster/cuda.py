"""The stages on a GPU: which kernels of kernels/cuda/kernels.cu run, on what. Nothing here waits for the GPU.

This file does not touch CUDA itself, so the tests run it on CPU tensors with a launcher of their own.
"""

import ctypes
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from langsplat_st import timing
from langsplat_st.raster.stages import DEPTHS, BlendGradient, Frustum, Gaussians, Order, Sampling, Screen

Parameter = ctypes.c_void_p | ctypes.c_longlong | ctypes.c_float
Launcher = Callable[[str, int, Sequence[Parameter]], None]
"""Starts the kernel of this name. The number says how many threads could be kept busy."""

GROUP = 4  # samples in a pass: kGroup of kernels/random.h
_SIZES = 3  # kSizes of kernels/cuda/schedule.h
_AS_MANY_AS_FIT = 1 << 30
_STAGES = {"list_by_size": "binning", "gather": "gathering"}


def _parameter(value: Tensor | float | None) -> Parameter:
    if value is None:
        return ctypes.c_void_p()
    if isinstance(value, Tensor):
        return ctypes.c_void_p(value.data_ptr())
    return ctypes.c_longlong(value) if isinstance(value, int) else ctypes.c_float(value)


def _groups(spp: int) -> range:
    return range(-(-spp // GROUP))


class _Frame(NamedTuple):
    """The first arguments of the kernels that visit every fragment."""

    gaussians: int
    footprints: Tensor
    radii: Tensor
    lists: Tensor
    width: int
    height: int


@dataclass(frozen=True)
class CudaStages:
    launch: Launcher

    def project(
        self, gaussians: Gaussians, viewmat: Tensor, K: Tensor, frustum: Frustum, out: Screen
    ) -> None:
        count = len(gaussians.means)
        self._run("project_gaussians", count, count, *gaussians, viewmat, K, *frustum, *out)

    def orient(self, gaussians: Gaussians, viewmat: Tensor, K: Tensor, radii: Tensor, shapes: Tensor) -> None:
        self._run("orient_gaussians", len(radii), len(radii), *gaussians[:3], viewmat, K, radii, shapes)

    def shade(
        self, means: Tensor, sh: Tensor, degree: int, viewmat: Tensor, radii: Tensor, rgb: Tensor
    ) -> None:
        self._run(
            "shade_gaussians", len(means), len(means), means, sh, sh.shape[1], degree, viewmat, radii, rgb
        )

    def blend(
        self, screen: Screen, order: Order, rows: Tensor, spp: int, seed: int, image: Tensor, alphas: Tensor
    ) -> None:
        height, width, channels = image.shape
        pixels, shift = height * width, min(5, (channels - 1).bit_length())  # up to a warp for each pixel
        frame = self._frame(screen, width, height)
        for group in _groups(spp):
            slots = self._scatter(frame, order, spp, seed, group)
            self._run(
                "gather", pixels << shift, pixels, channels, shift, slots, group, spp, rows, image, alphas
            )

    def find_winners(self, screen: Screen, order: Order, seed: int, ids: Tensor) -> None:
        spp, height, width = ids.shape
        frame = self._frame(screen, width, height)
        for group in _groups(spp):
            slots = self._scatter(frame, order, spp, seed, group)
            ids[group * GROUP : (group + 1) * GROUP] = slots.view(torch.int32)[..., ::2]  # the low halves

    def project_backward(
        self,
        gaussians: Gaussians,
        viewmat: Tensor,
        K: Tensor,
        frustum: Frustum,
        screen: Screen,
        v_footprints: Tensor,
        out: Gaussians,
    ) -> None:
        count, camera = len(gaussians.means), (viewmat, K, frustum.width, frustum.height)
        self._run(
            "project_gaussians_backward", count, count, *gaussians, *camera, *screen, v_footprints, *out
        )

    def shade_backward(
        self,
        means: Tensor,
        sh: Tensor,
        degree: int,
        viewmat: Tensor,
        rgb: Tensor,
        v_rgb: Tensor,
        v_sh: Tensor,
        v_means: Tensor,
    ) -> None:
        shading = (len(means), means, sh, sh.shape[1], degree, viewmat)
        self._run("shade_gaussians_backward", len(means), *shading, rgb, v_rgb, v_sh, v_means)

    def blend_backward(
        self, screen: Screen, order: Order, rows: Tensor, sampling: Sampling, gradient: BlendGradient
    ) -> None:
        height, width, channels = gradient.image.shape
        frame, (spp, seed, replay) = self._frame(screen, width, height), sampling
        for group in _groups(spp):
            winners = self._scatter(frame, order, spp, seed, group)
            seconds = None if replay else self._scatter(frame, order, spp, seed, group, behind=winners)
            worth = rows.new_empty(winners.shape)
            common = (width, height, channels, len(winners), 1 / spp, winners, gradient.image)
            self._run("rows_backward", gradient.image.numel(), *common, gradient.rows)
            more = (gradient.alphas, seconds, rows, screen.footprints, worth, gradient.footprints)
            self._run("winners_backward", winners.numel(), *common, *more)
            if replay:
                self._run(
                    "replay",
                    _AS_MANY_AS_FIT,
                    *frame,
                    order.shapes if order.mode else None,
                    len(winners),
                    winners,
                    worth,
                    gradient.footprints,
                )

    def _frame(self, screen: Screen, width: int, height: int) -> _Frame:
        count = len(screen.radii)
        frame = _Frame(count, *screen, screen.radii.new_zeros(_SIZES * (1 + count)), width, height)
        self._run("list_by_size", count, *frame)
        return frame

    def _scatter(
        self, frame: _Frame, order: Order, spp: int, seed: int, group: int, behind: Tensor | None = None
    ) -> Tensor:
        """The slots [samples,H,W] of one group."""
        shape = (min(GROUP, spp - group * GROUP), frame.height, frame.width)
        slots = frame.lists.new_full(shape, -1, dtype=torch.int64)
        self._run(
            f"scatter_{DEPTHS[order.mode]}",
            _AS_MANY_AS_FIT,
            *frame,
            order.shapes,
            seed,
            group,
            len(slots),
            behind,
            slots,
        )
        return slots

    def _run(self, kernel: str, threads: int, *arguments: Tensor | float | None) -> None:
        if threads > 0:
            with timing.stage(_STAGES[kernel], fine=True) if kernel in _STAGES else nullcontext():
                self.launch(kernel, threads, [_parameter(argument) for argument in arguments])
