"""One viewer's picture of a scene: noisy while the camera moves, and sharper with each frame that it rests."""

import itertools
from dataclasses import replace

import torch
from torch import Tensor

from langsplat_st.geometry import Camera
from langsplat_st.raster import Accumulator, gather
from langsplat_st.raster.api import view_colors
from langsplat_st.renderer import Renderer


class LiveView:
    def __init__(self, renderer: Renderer, heat: Tensor | None = None, shown: Tensor | None = None) -> None:
        """`heat` [N] is drawn beside the colour. Only the Gaussians in `shown` [N] are there."""
        splats = renderer.splats_for(1)
        if shown is not None:
            renderer = renderer.of(replace(splats, opacities=splats.opacities * shown.to(renderer.device)))
        self._renderer, self._accumulator, self._seeds = renderer, Accumulator(), itertools.count()
        self._heat = None if heat is None else heat.to(renderer.device)[:, None].contiguous()
        self._colors: Tensor | None = None

    @property
    def samples(self) -> int:
        """The fewest behind any pixel."""
        return int(self._accumulator.samples.min())

    def draw(self, camera: Camera, spp: int) -> tuple[Tensor, Tensor | None]:
        """The colour [H,W,3] and the heat [H,W], with the frames before."""
        splats, viewmat = self._renderer.splats_for(1), camera.viewmat.to(self._renderer.device)
        if self._colors is None or splats.sh_degree > 0:
            self._colors = view_colors(splats.means, splats.sh, splats.sh_degree, viewmat)
        ids = self._renderer.ids(camera, spp, next(self._seeds))
        alphas = (ids >= 0).sum(0, dtype=torch.float32)[..., None] / spp
        depths = gather(ids, splats.means) @ viewmat[2, :3, None] + viewmat[2, 3] * alphas
        parts = [gather(ids, rows) for rows in (self._colors, self._heat) if rows is not None]
        mean = self._accumulator.add(
            torch.cat([*parts, depths], dim=2), alphas, camera.viewmat, camera.K, spp
        )
        return mean[..., :3], None if self._heat is None else mean[..., 3]
