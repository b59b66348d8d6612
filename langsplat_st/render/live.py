"""Progressive rendering for one viewer: rough while the camera moves, and converging while it is still."""

import itertools
from dataclasses import replace

import torch
from torch import Tensor

from langsplat_st.geometry import Camera
from langsplat_st.raster import Accumulator
from langsplat_st.render.renderer import Renderer

_SHARP_PLAIN, _SHARP_RESOLVED = 96, 16  # samples per pixel


class LiveView:
    """Frames are resolved, and need no history. Only those with volume depth are plain, and reuse earlier views."""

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
        self.resolves = renderer.depth_mode != "volume"
        self.sharp_at = _SHARP_RESOLVED if self.resolves else _SHARP_PLAIN  # more samples would hardly show
        self.samples = 0  # the fewest that any pixel has
        self._view: tuple | None = None
        self._mean = torch.empty(0)

    def draw(self, camera: Camera, spp: int) -> tuple[Tensor, Tensor | None]:
        """Renders a frame, and returns the colour [H,W,3] and heat [H,W] averaged with the earlier frames."""
        winners = self._renderer.winners(camera, spp, next(self._seeds), self.resolves)
        columns = [self._renderer.colors_of(winners.ids, camera)]
        if self._heat is not None:
            columns.append(self._heat[winners.ids, None])
        if self.resolves:
            mean = self._still_mean(winners.blend(torch.cat(columns, dim=1)), camera, spp)
        else:
            depths = self._renderer.depths_of(winners.ids, camera)
            frame = winners.blend(torch.cat([*columns, depths, torch.ones_like(depths)], dim=1))
            mean = self._accumulator.add(frame[..., :-1], frame[..., -1:], camera.viewmat, camera.K, spp)
            self.samples = int(self._accumulator.samples.min())
        return mean[..., :3], mean[..., 3] if self._heat is not None else None

    def _still_mean(self, frame: Tensor, camera: Camera, spp: int) -> Tensor:
        """The mean of the frames since the camera last moved."""
        view = (camera.viewmat.tolist(), camera.K.tolist(), frame.shape)
        if view != self._view:
            self._view, self._mean, self.samples = view, frame, spp
        else:
            self.samples += spp
            self._mean = self._mean.lerp(frame, spp / self.samples)
        return self._mean
