"""Draws one set of splats from any camera, and remembers what an unmoved camera sees."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from langsplat_st.geometry import Camera, Splats
from langsplat_st.raster import checks, gather, gsplat_sorted, rasterization, visibility

_KEPT_SAMPLES = 2**24  # the largest id buffer that is kept between calls: 64 MB
_KEPT_SPP = 16  # past this, gathering from a buffer is no faster than rasterizing again
_VALUES_AT_ONCE = 2**26  # of the rows of a wide map: 256 MB


class Renderer:
    """Every picture comes back on `device`. `spp=None` sorts."""

    def __init__(self, splats: Splats, device: torch.device) -> None:
        self.device = device
        self._on_cpu, self._on_device = splats, splats.to(device)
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

    def color(self, camera: Camera, spp: int | None, seed: int | None) -> Tensor:
        """[H,W,3], in [0, 1]."""
        splats = self._splats_for(spp)
        return self._rasterize(splats.sh, camera, spp, seed, splats.sh_degree).clamp_(0, 1)

    def depth(self, camera: Camera, spp: int | None, seed: int | None) -> Tensor:
        """[H,W]: the expected camera z of what each pixel sees, or 0 where it sees nothing."""
        return self._rasterize(self._splats_for(spp).means, camera, spp, seed, mode="ED")[..., 0]

    def blend(self, rows: Tensor, camera: Camera, spp: int | None, seed: int | None) -> Tensor:
        """[H,W,D] from a row for each Gaussian."""
        ids = self._kept_ids(camera, spp, seed)
        return self._rasterize(rows, camera, spp, seed) if ids is None else gather(ids, rows.to(self.device))

    def blend_wide(
        self,
        rows_of: Callable[[Tensor | None, slice], Tensor],
        channels: int,
        camera: Camera,
        spp: int | None,
        seed: int | None,
    ) -> Tensor:
        """`blend` for rows too large to make at once. `rows_of` takes ids (None for all) and channels."""
        shape = (camera.height, camera.width, channels)
        checks.fits_in_memory(shape, self.device)
        seed = None if spp is None else checks.seed(seed)  # every part must use the same samples
        ids, winners = self._kept_ids(camera, spp, seed), None
        if ids is not None:
            winners, places = ids.clamp(min=0).unique(return_inverse=True)
            ids, winners = torch.where(ids < 0, -1, places), winners.cpu()

        def part(some: slice) -> Tensor:
            rows = rows_of(winners, some).to(self.device)
            return self._rasterize(rows, camera, spp, seed) if ids is None else gather(ids, rows)

        count = len(self._on_cpu if winners is None else winners)
        step = max(1, _VALUES_AT_ONCE // max(count, camera.height * camera.width))
        image = torch.empty(shape, dtype=torch.float32, device=self.device)
        for first in range(0, channels, step):
            image[..., first : first + step] = part(slice(first, first + step))
        return image

    def ids(self, camera: Camera, spp: int, seed: int | None) -> Tensor:
        """[S,H,W]: the Gaussian that each sample sees, or -1."""
        return visibility(*self._on_device.geometry, *camera.arguments(self.device), spp, seed)[0]

    def _kept_ids(self, camera: Camera, spp: int | None, seed: int | None) -> Tensor | None:
        if spp is None or seed is None:
            return None
        spp = checks.integer("spp", spp, 1, checks.MAX_SPP)
        if spp > _KEPT_SPP or spp * camera.width * camera.height > _KEPT_SAMPLES:
            return None
        key = (camera.viewmat.tolist(), camera.K.tolist(), camera.width, camera.height, spp, seed)
        kept = self._kept  # read once: another thread may replace it
        if kept is None or kept[0] != key:
            kept = self._kept = key, self.ids(camera, spp, seed)
        return kept[1]

    def _splats_for(self, spp: int | None) -> Splats:
        return self._on_cpu if spp is None and self._sorts_on_cpu else self._on_device

    def _rasterize(
        self,
        rows: Tensor,
        camera: Camera,
        spp: int | None,
        seed: int | None,
        sh_degree: int | None = None,
        mode: str = "RGB",
    ) -> Tensor:
        splats = self._splats_for(spp)
        device = splats.means.device
        image, _, _ = rasterization(
            *splats.geometry,
            rows.to(device),
            *camera.arguments(device),
            sh_degree=sh_degree,
            spp=spp,
            seed=seed,
            render_mode=mode,
        )
        return image[0].to(self.device)
