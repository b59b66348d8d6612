"""Progressive rendering for one viewer: noisy while the camera moves, and converging while it is still."""

import itertools
from dataclasses import replace

import torch
from torch import Tensor

from langsplat_st.geometry import Camera
from langsplat_st.raster import Accumulator, gather
from langsplat_st.render.renderer import Renderer


class LiveView:
    def __init__(self, renderer: Renderer, heat: Tensor | None = None, shown: Tensor | None = None) -> None:
        """`heat` [N] is an optional value to render along with the colour. Gaussians outside `shown` [N] are hidden."""
        heat, shown = (None if rows is None else renderer.for_plain(rows) for rows in (heat, shown))
        renderer, splats = renderer.plain, renderer.plain.on_device
        if shown is not None:
            renderer = renderer.with_splats(
                replace(splats, opacities=splats.opacities * shown.to(renderer.device))
            )
        self._renderer, self._accumulator, self._seeds = renderer, Accumulator(), itertools.count()
        self._heat = None if heat is None else heat.to(renderer.device)

    @property
    def samples(self) -> int:
        """The smallest number of samples accumulated in any pixel."""
        return int(self._accumulator.samples.min())

    def draw(self, camera: Camera, spp: int) -> tuple[Tensor, Tensor | None]:
        """Renders a frame, and returns the colour [H,W,3] and heat [H,W] averaged with the earlier frames."""
        ids, places = self._renderer.winners(camera, spp, next(self._seeds))
        forward = camera.viewmat[2].to(ids.device)
        depths = self._renderer.on_device.means[ids] @ forward[:3] + forward[3]
        heat = torch.zeros_like(depths) if self._heat is None else self._heat[ids]
        # Each row holds RGB, heat, depth and a constant 1 (for alpha), so that one gather reads them all.
        others = torch.stack([heat, depths, torch.ones_like(depths)], dim=1)
        frame = gather(places, torch.cat([self._renderer.colors_of(ids, camera), others], dim=1))
        mean = self._accumulator.add(frame[..., :5], frame[..., 5:], camera.viewmat, camera.K, spp)
        return mean[..., :3], mean[..., 3] if self._heat is not None else None
