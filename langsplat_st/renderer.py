"""Draws one set of splats from any camera, and remembers what an unmoved camera sees."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from langsplat_st import timing
from langsplat_st.geometry import Camera, Splats
from langsplat_st.raster import checks, gather, gsplat_sorted, rasterization, visibility

_KEPT_SAMPLES = 2**24  # the largest id buffer that is kept between calls: 64 MB
_KEPT_SPP = 16  # past this, gathering from a buffer is no faster than rasterizing again
_VALUES_AT_ONCE = 2**26  # of the rows of a wide map: 256 MB


class Renderer:
    """Every picture comes back on `device`. `spp=None` sorts."""

    def __init__(self, splats: Splats, device: torch.device, near_plane: float = 0.01) -> None:
        self.splats, self.device, self._near_plane = splats, device, near_plane
        self._on_device = splats.to(device)
        self._kept: tuple[tuple, Tensor] | None = None

    @cached_property
    def _sorts_on_cpu(self) -> bool:
        return self.device.type == "cuda" and gsplat_sorted.why_unavailable() is not None

    def describe(self, spp: int | None) -> str:
        """How and where such a frame is drawn, to stand beside its time."""
        if spp is None and self._sorts_on_cpu:
            return f"sorted, on the CPU: {gsplat_sorted.why_unavailable()}"
        method = "sorted" if spp is None else f"{spp} SPP"
        return f"{method}, on the {'GPU' if self.device.type == 'cuda' else 'CPU'}"

    def splats_for(self, spp: int | None) -> Splats:
        """On the device that draws such a frame."""
        return self.splats if spp is None and self._sorts_on_cpu else self._on_device

    def color(self, camera: Camera, spp: int | None, seed: int | None) -> Tensor:
        """[H,W,3], in [0, 1]."""
        splats = self.splats_for(spp)
        return self.rasterize(splats.sh, camera, spp, seed, sh_degree=splats.sh_degree).clamp_(0, 1)

    def depth(self, camera: Camera, spp: int | None, seed: int | None) -> Tensor:
        """[H,W]: the expected camera z of what each pixel sees, or 0 where it sees nothing."""
        return self.rasterize(self.splats_for(spp).means, camera, spp, seed, render_mode="ED")[..., 0]

    def rasterize(
        self, rows: Tensor, camera: Camera, spp: int | None, seed: int | None, **options: Any
    ) -> Tensor:
        splats = self.splats_for(spp)
        device = splats.means.device
        options |= {"spp": spp, "seed": seed, "near_plane": self._near_plane}
        images, _, _ = rasterization(*splats.geometry, rows.to(device), *camera.arguments(device), **options)
        return images[0].to(self.device)

    def ids(self, camera: Camera, spp: int, seed: int | None) -> Tensor:
        """[S,H,W]: the Gaussian that each sample sees, or -1."""
        view = camera.arguments(self.device)
        return visibility(*self._on_device.geometry, *view, spp, seed, near_plane=self._near_plane)[0]

    def kept_ids(self, camera: Camera, spp: int, seed: int) -> Tensor:
        """`ids`, which are not drawn again if they are the last ones asked for."""
        key = (camera.viewmat.tolist(), camera.K.tolist(), camera.width, camera.height, spp, seed)
        kept = self._kept  # read once: another thread may replace it
        if kept is None or kept[0] != key:
            kept = self._kept = key, self.ids(camera, spp, seed)
        return kept[1]


class Shot:
    """One camera's view with one set of samples, through which any rows can be blended.

    With `keep`, the samples' winners stay with the renderer, so that the same shot again rasterizes nothing.
    """

    def __init__(
        self, renderer: Renderer, camera: Camera, spp: int | None, seed: int | None, keep: bool = True
    ) -> None:
        self.camera, self.device, self._renderer, self._keep = camera, renderer.device, renderer, keep
        self._spp = None if spp is None else checks.integer("spp", spp, 1, checks.MAX_SPP)
        self._seed = 0 if spp is None else checks.seed(seed)

    def blend(self, rows: Tensor) -> Tensor:
        """[H,W,D] from a row for each Gaussian."""
        rows = self._uploaded(rows)
        with timing.stage("rasterization"):
            if self._keep and self._ids is not None:
                return gather(self._ids, rows)
            return self._renderer.rasterize(rows, self.camera, self._spp, self._seed)

    def blend_in_parts(
        self, rows_of: Callable[[Tensor | None, slice], Tensor], channels: int
    ) -> Iterator[tuple[slice, Tensor]]:
        """`blend`, some channels at a time. `rows_of` takes the ids that are needed (None for all) and channels."""
        winners, count = None, len(self._renderer.splats)
        with timing.stage("rasterization"):
            if (ids := self._ids) is not None:
                winners, places = ids.clamp(min=0).unique(return_inverse=True)
                ids, winners, count = torch.where(ids < 0, -1, places), winners.cpu(), len(winners)
        step = max(1, _VALUES_AT_ONCE // max(count, self.camera.height * self.camera.width))
        for first in range(0, channels, step):
            some = slice(first, first + step)
            rows = self._uploaded(rows_of(winners, some))
            with timing.stage("rasterization"):
                part = self.blend(rows) if ids is None else gather(ids, rows)
            yield some, part

    def _uploaded(self, rows: Tensor) -> Tensor:
        """On the device that draws. It is done apart, since the upload is not the renderer's time."""
        return rows.to(self._renderer.splats_for(self._spp).means.device)

    @cached_property
    def _ids(self) -> Tensor | None:
        """None if it sorts, or has too many samples to hold."""
        spp, camera = self._spp, self.camera
        if spp is None or spp > _KEPT_SPP or spp * camera.width * camera.height > _KEPT_SAMPLES:
            return None
        return (self._renderer.kept_ids if self._keep else self._renderer.ids)(camera, spp, self._seed)
