"""Renders one set of splats from any camera, and caches an id buffer for as long as the camera stays still."""

import copy
from typing import Any, NamedTuple

import torch
from torch import Tensor

from langsplat_st.geometry import Camera, Splats
from langsplat_st.raster import checks, rasterization, visibility
from langsplat_st.raster.stages import DEPTHS


def near_plane_for(means: Tensor) -> float:
    """gsplat's 0.01, or less for a scene that is so small in its own units that this would cut into it."""
    some = means.detach()[:: len(means) // 2000 + 1].cpu()
    radius = float((some - some.nanmedian(0).values).norm(dim=1).nanmedian()) if len(some) else 0.0
    return min(0.01, 0.01 * radius) if radius > 0 else 0.01


class Winners(NamedTuple):
    """A compacted id buffer. A Gaussian "wins" a sample if it is the one that the sample sees.

    Few of a scene's Gaussians win any sample, so values need to be computed only for those listed in `ids`.
    """

    ids: Tensor  # [U]: the Gaussians that win at least one sample
    places: Tensor  # [S,H,W]: each sample's index into `ids`, or -1 if it sees nothing


class Renderer:
    """Renders splats on a device. In every method, `spp=None` selects sorted blending.

    `splats` stays on its original device, and `on_device` is the copy that is rendered.
    """

    def __init__(
        self, splats: Splats, device: torch.device, near_plane: float | None = None, depth: str = "center"
    ) -> None:
        checks.one_of("depth", depth, DEPTHS)
        self.splats, self.device = splats, device
        self._options: dict[str, Any] = {
            "near_plane": near_plane or near_plane_for(splats.means),
            "depth": depth,
            "rasterize_mode": splats.rasterize_mode,
        }
        self.on_device = splats.to(device)
        self._kept: tuple[tuple, Winners] | None = None

    @property
    def depth_mode(self) -> str:
        return self._options["depth"]

    @property
    def near_plane(self) -> float:
        return self._options["near_plane"]

    def with_splats(self, splats: Splats) -> "Renderer":
        """A renderer with the same device and options, for other splats."""
        return Renderer(splats, self.device, self.near_plane, self.depth_mode)

    def with_depth(self, depth: str) -> "Renderer":
        """A renderer of the same splats in another depth mode. It shares their copy on the device."""
        other = copy.copy(self)
        other._options, other._kept = self._options | {"depth": depth}, None
        return other

    def with_near_plane(self, near_plane: float) -> "Renderer":
        """A renderer of the same splats that leaves out whatever is nearer than this."""
        other = self.with_depth(self.depth_mode)
        other._options["near_plane"] = near_plane
        return other

    def describe(self, spp: int | None) -> str:
        """Returns the method and device as text to show beside a timing, such as "4 SPP, on the GPU"."""
        method = "sorted" if spp is None else f"{spp} SPP"
        return f"{method}, on the {'GPU' if self.device.type == 'cuda' else 'CPU'}"

    def color(self, camera: Camera, spp: int | None, seed: int | None, backdrop: float = 0.0) -> Tensor:
        """Renders RGB [H,W,3] in [0, 1], over a background of the grey level `backdrop`."""
        splats = self.on_device
        backgrounds = splats.sh.new_full((1, 3), backdrop) if backdrop else None
        return self.rasterize(
            splats.sh, camera, spp, seed, sh_degree=splats.sh_degree, backgrounds=backgrounds
        ).clamp_(0, 1)

    def depth(self, camera: Camera, spp: int | None, seed: int | None) -> Tensor:
        """[H,W]: the expected camera z of what each pixel sees, or 0 where it sees nothing."""
        return self.rasterize(self.on_device.means, camera, spp, seed, render_mode="ED")[..., 0]

    def rasterize(
        self, rows: Tensor, camera: Camera, spp: int | None, seed: int | None, **options: Any
    ) -> Tensor:
        options |= {"spp": spp, "seed": seed, **self._options}
        return rasterization(*self.on_device.geometry, rows, *camera.arguments(self.device), **options)[0][0]

    def ids(self, camera: Camera, spp: int, seed: int | None) -> Tensor:
        """[S,H,W]: the Gaussian that each sample sees, or -1."""
        view = camera.arguments(self.device)
        return visibility(*self.on_device.geometry, *view, spp, seed, **self._options)[0]

    def winners(self, camera: Camera, spp: int, seed: int | None) -> Winners:
        ids = self.ids(camera, spp, seed).add_(1).long()
        won = torch.zeros(len(self.splats) + 1, dtype=torch.bool, device=self.device).index_fill_(
            0, ids.flatten(), True
        )
        won[:1].zero_()  # index 0 stands for samples that see no Gaussian
        return Winners(won[1:].nonzero()[:, 0], won.cumsum(0, dtype=torch.int32).sub_(1)[ids])

    def kept_winners(self, camera: Camera, spp: int, seed: int) -> Winners:
        """Like `winners`, but returns the cached result if the arguments are the same as in the last call."""
        key = (camera.viewmat.tolist(), camera.K.tolist(), camera.width, camera.height, spp, seed)
        kept = self._kept  # read once: another thread may replace it
        if kept is None or kept[0] != key:
            kept = self._kept = key, self.winners(camera, spp, seed)
        return kept[1]
