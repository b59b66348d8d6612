"""The stages on a GPU: which kernels of kernels/cuda/kernels.cu run, on what. Nothing here waits for the GPU.

This file does not touch CUDA itself, so the tests run it on CPU tensors with a launcher of their own.
"""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from langsplat_st.raster.stages import Frustum, Gaussians, Screen

Parameter = ctypes.c_void_p | ctypes.c_longlong | ctypes.c_float
Launcher = Callable[[str, int, Sequence[Parameter]], None]
"""Starts the kernel of this name. The number says how many threads could be kept busy."""

GROUP = 4  # samples in a pass: kGroup of kernels/random.h
_AS_MANY_AS_FIT = 1 << 30


def _parameter(value: Tensor | float) -> Parameter:
    if isinstance(value, Tensor):
        return ctypes.c_void_p(value.data_ptr())
    return ctypes.c_longlong(value) if isinstance(value, int) else ctypes.c_float(value)


@dataclass(frozen=True)
class CudaStages:
    launch: Launcher

    def project(
        self, gaussians: Gaussians, viewmat: Tensor, K: Tensor, frustum: Frustum, out: Screen
    ) -> None:
        count = len(gaussians.means)
        self._run("project_gaussians", count, count, *gaussians, viewmat, K, *frustum, *out)

    def shade(
        self, means: Tensor, sh: Tensor, degree: int, viewmat: Tensor, radii: Tensor, rgb: Tensor
    ) -> None:
        self._run(
            "shade_gaussians", len(means), len(means), means, sh, sh.shape[1], degree, viewmat, radii, rgb
        )

    def blend(self, screen: Screen, rows: Tensor, spp: int, seed: int, image: Tensor, alphas: Tensor) -> None:
        height, width, channels = image.shape
        for group, slots in self._contests(screen, width, height, spp, seed):
            self._run(
                "gather", image.numel(), height * width, channels, slots, group, spp, rows, image, alphas
            )

    def find_winners(self, screen: Screen, seed: int, ids: Tensor) -> None:
        spp, height, width = ids.shape
        for group, slots in self._contests(screen, width, height, spp, seed):
            ids[group * GROUP : (group + 1) * GROUP] = slots.view(torch.int32)[..., ::2]  # the low halves

    def _contests(
        self, screen: Screen, width: int, height: int, spp: int, seed: int
    ) -> Iterator[tuple[int, Tensor]]:
        """Each group's number and its slots [samples,H,W], which the next group overwrites."""
        count = len(screen.radii)
        patches = screen.radii.new_empty(count, dtype=torch.int64)
        self._run("count_patches", count, count, *screen, width, height, patches)
        ends = patches.cumsum(0)
        buffer = ends.new_empty((min(spp, GROUP), height, width))
        for group, first in enumerate(range(0, spp, GROUP)):
            slots = buffer[: spp - first].fill_(-1)
            self._run(
                "scatter",
                _AS_MANY_AS_FIT,
                count,
                *screen,
                ends,
                width,
                height,
                seed,
                group,
                len(slots),
                slots,
            )
            yield group, slots

    def _run(self, kernel: str, threads: int, *arguments: Tensor | float) -> None:
        if threads > 0:
            self.launch(kernel, threads, [_parameter(argument) for argument in arguments])
