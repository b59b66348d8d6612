"""Progressive rendering for one viewer: noisy while the camera moves, and converging while it is still."""

import itertools
from dataclasses import replace

from torch import Tensor

from langsplat_st.geometry import Camera
from langsplat_st.raster import Accumulator, gather
from langsplat_st.raster.api import view_colors
from langsplat_st.render.renderer import Renderer


class LiveView:
    def __init__(self, renderer: Renderer, heat: Tensor | None = None, shown: Tensor | None = None) -> None:
        """`heat` [N] is an optional value to render along with the colour. Gaussians outside `shown` [N] are hidden."""
        splats = renderer.on_device
        if shown is not None:
            renderer = renderer.with_splats(
                replace(splats, opacities=splats.opacities * shown.to(renderer.device))
            )
        self._renderer, self._accumulator, self._seeds = renderer, Accumulator(), itertools.count()
        self._has_heat, self._shaded = heat is not None, False
        # Each row holds RGB, heat, depth and a constant 1 (for alpha), so that one gather reads them all.
        self._rows = splats.means.new_ones(len(splats), 6)
        self._rows[:, 3] = 0 if heat is None else heat

    @property
    def samples(self) -> int:
        """The smallest number of samples accumulated in any pixel."""
        return int(self._accumulator.samples.min())

    def draw(self, camera: Camera, spp: int) -> tuple[Tensor, Tensor | None]:
        """Renders a frame, and returns the colour [H,W,3] and heat [H,W] averaged with the earlier frames."""
        splats, viewmat = self._renderer.on_device, camera.viewmat.to(self._renderer.device)
        if splats.sh_degree > 0 or not self._shaded:
            self._rows[:, :3], self._shaded = (
                view_colors(splats.means, splats.sh, splats.sh_degree, viewmat),
                True,
            )
        self._rows[:, 4] = splats.means @ viewmat[2, :3] + viewmat[2, 3]
        frame = gather(self._renderer.ids(camera, spp, next(self._seeds)), self._rows)
        mean = self._accumulator.add(frame[..., :5], frame[..., 5:], camera.viewmat, camera.K, spp)
        return mean[..., :3], mean[..., 3] if self._has_heat else None
