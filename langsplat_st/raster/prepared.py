"""Draws many frames of the same splats on a CPU. The results equal those of `rasterization` and `visibility`."""

import threading
from functools import cached_property

import torch
from torch import Tensor

from langsplat_st.geometry import Splats
from langsplat_st.raster import checks, cpu
from langsplat_st.raster.chunks import Chunks, View
from langsplat_st.raster.memory import empty
from langsplat_st.raster.stages import DEPTH, DEPTHS, Sampling

_CPU = torch.device("cpu")
_MOST_IDS = 2**24  # a frame with more samples than this is blended tile by tile, with no buffer of ids


class PreparedSplats:
    """The chunks are made for the first frame. `depth` is a depth mode, and `spp=None` is sorted blending."""

    def __init__(self, splats: Splats) -> None:
        self._splats, self._lock = splats, threading.Lock()
        self._made: Chunks | None = None

    def ids(self, view: View, depth: str, spp: int, seed: int | None) -> Tensor:
        shape = checks.integer("spp", spp, 1, checks.MAX_SPP), view.frustum.height, view.frustum.width
        checks.fits_in_memory(shape, _CPU)
        ids = empty(shape, _CPU, torch.int32)
        self._chunks.find_winners(view, DEPTHS.index(depth), checks.seed(seed), ids)
        return ids

    def blend(
        self, rows: Tensor | str, view: View, depth: str, spp: int | None, seed: int | None
    ) -> tuple[Tensor, Tensor]:
        """The image [H,W,D] and its alphas [H,W,1]. `rows` is [N,D], or "color" or "depth"."""
        if isinstance(rows, Tensor):
            rows = checks.colors(rows, None, 1, self._splats.means).flatten(0, -2)
        elif rows == "color" and self._splats.sh_degree == 0:
            rows = self._plain_colors
        if spp is None:
            checks.sortable(depth)
        sampling = (
            None
            if spp is None
            else Sampling(checks.integer("spp", spp, 1, checks.MAX_SPP), checks.seed(seed))
        )
        size = view.frustum.height, view.frustum.width
        channels = rows.shape[1] if isinstance(rows, Tensor) else 3 if rows == "color" else 1
        checks.fits_in_memory((*size, channels), _CPU)
        image, alphas = empty((*size, channels), _CPU), empty((*size, 1), _CPU)

        if (
            sampling
            and sampling.spp * size[0] * size[1] <= _MOST_IDS
            and (isinstance(rows, Tensor) or rows == "color")
        ):
            ids = self.ids(view, depth, sampling.spp, int(sampling.seed))
            if not isinstance(rows, Tensor):
                rows = self.shaded(self.list_winners(ids), view.viewmat)
            cpu.run("gather", ids, rows, image, alphas)
            return image, alphas

        screen, order, ids = self._chunks.in_view(view, DEPTHS.index(depth))
        if not isinstance(rows, Tensor):
            seen = screen.radii[:, 0].nonzero()[:, 0]
            values = (
                self.shaded(ids[seen], view.viewmat)
                if rows == "color"
                else screen.footprints[seen, DEPTH, None]
            )
            rows = empty((len(self._splats), channels), _CPU).index_copy_(0, ids[seen].long(), values)
        cpu.CpuStages(ids).blend(screen, order, rows, sampling, image, alphas)
        return image, alphas

    def list_winners(self, ids: Tensor) -> Tensor:
        """The Gaussians that are in a buffer of ids. In the buffer, each id is replaced by its place in that list."""
        listed = empty((min(ids.numel(), len(self._splats)),), _CPU, torch.int32)
        return listed[: cpu.run("list_winners", ids.view(-1), len(self._splats), listed)]

    def shaded(self, ids: Tensor, viewmat: Tensor) -> Tensor:
        """The colours [U,3] of the Gaussians with int32 `ids` [U]."""
        rgb = empty((len(ids), 3), _CPU)
        cpu.run("shade_listed", ids, *self._means_and_sh, self._splats.sh_degree, viewmat, rgb)
        return rgb

    @cached_property
    def _means_and_sh(self) -> tuple[Tensor, Tensor]:
        means, degree = self._splats.means, self._splats.sh_degree
        return means.float().contiguous(), checks.colors(self._splats.sh, degree, 1, means)

    @cached_property
    def _plain_colors(self) -> Tensor:
        return self.shaded(torch.arange(len(self._splats), dtype=torch.int32), torch.eye(4))

    @property
    def _chunks(self) -> Chunks:
        with self._lock:
            if self._made is None:
                self._made = Chunks(checks.gaussians(*(part.detach() for part in self._splats.geometry)))
            return self._made
