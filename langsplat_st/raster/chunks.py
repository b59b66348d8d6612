"""Gaussians that are grouped once into chunks of neighbours, so that a frame on a CPU can skip most of a large scene.

A frame projects only the chunks that are in view. A stochastic one goes from near to far in a few passes, called
waves, and skips the chunks that lie wholly behind its winners. Every bound is conservative, so the result is exactly
that of drawing every Gaussian.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from langsplat_st.raster import cpu, differentiable
from langsplat_st.raster.memory import empty
from langsplat_st.raster.stages import FOOTPRINT_WIDTH, SHAPE_WIDTH, Frustum, Gaussians, Order, Screen
from langsplat_st.support import timing

CHUNK, _SIZE_CLASSES, _TILE = 128, 6, 32  # as in kernels/cpu
_FIRST_WAVE, _GROWTH = 384, 2  # in chunks. More waves skip more, but each has a fixed cost.
_CPU = torch.device("cpu")


class View(NamedTuple):
    viewmat: Tensor
    K: Tensor
    frustum: Frustum
    antialiased: bool


def chunk_order(gaussians: Gaussians) -> tuple[Tensor, Tensor]:
    """The ids [chunks * CHUNK] of each chunk's Gaussians, padded with -1, and the `Bounds` [chunks,7] of chunks.h."""
    most = len(gaussians.means) // CHUNK + _SIZE_CLASSES
    ids, bounds = empty((most * CHUNK,), _CPU, torch.int32), empty((most, 7), _CPU)
    parts = (part.contiguous() for part in (gaussians.means, gaussians.scales, gaussians.opacities))
    count = cpu.run("arrange_in_chunks", *parts, ids, bounds)
    return ids[: count * CHUNK], bounds[:count]


class Chunks:
    def __init__(self, gaussians: Gaussians) -> None:
        """Keeps a reordered copy of the Gaussians."""
        ids, self._bounds = chunk_order(gaussians)
        self._ids, rows = ids.view(-1, CHUNK), ids.clamp(min=0)
        self._gaussians = Gaussians(
            *(
                torch.index_select(part, 0, rows, out=empty((len(ids), *part.shape[1:]), _CPU))
                for part in gaussians
            )
        )
        self._gaussians.opacities.masked_fill_(ids < 0, 0)

    def in_view(self, view: View, mode: int) -> tuple[Screen, Order, Tensor]:
        """The screen of the chunks in view, its order for a depth mode, and the id of each of its Gaussians."""
        chunks = self._extents(view)[:, 1].contiguous()
        screen, ids = _room_for(len(chunks))
        self._project(chunks, view, screen, ids)
        order = Order(mode, empty((len(ids) if mode else 0, SHAPE_WIDTH), _CPU))
        if mode:
            own = (part.unflatten(0, (-1, CHUNK))[chunks].flatten(0, 1) for part in self._gaussians)
            cpu.CpuStages().orient(Gaussians(*own), view.viewmat, view.K, screen.radii, order.shapes)
        return screen, order, ids

    def find_winners(self, view: View, mode: int, seed: int, winners: Tensor) -> None:
        """Writes each sample's winner, or -1, into `winners` [S,H,W]."""
        if mode:  # a fragment may be nearer than its Gaussian's centre, so nothing is known to be hidden
            screen, order, ids = self.in_view(view, mode)
            return cpu.CpuStages(ids).find_winners(screen, order, seed, winners)
        extents = self._extents(view)
        (footprints, radii), ids = _room_for(len(extents))
        # A bit for each block of each tile, which is set while some sample there has no winner.
        unfinished = torch.full([-(-side // _TILE) for side in winners.shape[1:]], -1, device=_CPU)
        winners.fill_(-1)
        end, nearest, most = 0, 0.0, _FIRST_WAVE
        while len(extents):
            chunks = empty((most,), _CPU, torch.int32)
            picked, tried = cpu.run("pick_unhidden", extents, unfinished, chunks)
            start, end, extents = end, end + picked * CHUNK, extents[tried:]
            self._project(
                chunks[:picked], view, Screen(footprints[start:end], radii[start:end]), ids[start:end]
            )
            # Every Gaussian that is nearer than the next chunk is now on the screen.
            limit = float(extents[0].view(torch.float32)[0]) if len(extents) else math.inf
            cpu.run(
                "draw_wave",
                footprints[:end],
                radii[:end],
                ids[:end],
                nearest,
                limit,
                unfinished,
                seed,
                winners,
            )
            nearest, most = limit, _GROWTH * most

    def _extents(self, view: View) -> Tensor:
        """A row for each chunk in view, from near to far: its least depth as float32 bits, its index, and its box."""
        extents = empty((len(self._bounds), 4), _CPU, torch.int32)
        return extents[
            : cpu.run("chunks_in_view", self._bounds, view.viewmat, view.K, *view.frustum, extents)
        ]

    def _project(self, chunks: Tensor, view: View, screen: Screen, ids: Tensor) -> None:
        with timing.stage("projection"):
            cpu.run("project_chunks", *self._gaussians, chunks, view.viewmat, view.K, *view.frustum, *screen)
        self._ids.numpy().take(chunks.numpy(), 0, ids.view(-1, CHUNK).numpy(), mode="clip")
        if view.antialiased:
            for out, dimmed in zip(
                screen, differentiable.antialiased(screen, view.frustum.eps2d), strict=True
            ):
                out.copy_(dimmed)


def _room_for(chunks: int) -> tuple[Screen, Tensor]:
    count = chunks * CHUNK
    radii, ids = empty((count, 2), _CPU, torch.int32), empty((count,), _CPU, torch.int32)
    return Screen(empty((count, FOOTPRINT_WIDTH), _CPU), radii), ids
