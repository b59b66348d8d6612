"""Renders one set of splats from any camera."""

import copy
from typing import Any, NamedTuple

import torch
from torch import Tensor

from langsplat_st.geometry import Camera, Splats
from langsplat_st.raster import checks, rasterization, visibility
from langsplat_st.raster.api import view_colors
from langsplat_st.raster.chunks import View
from langsplat_st.raster.differentiable import needs_gradient
from langsplat_st.raster.prepared import PreparedSplats
from langsplat_st.raster.stages import DEPTHS
from langsplat_st.support import devices

_FAR_PLANE, _RADIUS_CLIP, _EPS2D = 1e10, 0.0, 0.3  # the defaults of `rasterization`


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
    """Draws many frames of the same splats, faster than `rasterization` and with exactly its results.

    On a CPU, the first frame groups the Gaussians into chunks of neighbours. From then on, a frame skips the chunks
    that are out of view or, with `spp`, hidden. So the splats must not be changed afterwards: make a new renderer.

    In every method, `spp=None` is sorted blending, and `seed=None` draws new samples. Results are on `device`.

    Args:
        splats: The Gaussians.
        device: "cpu", "cuda", "cuda:N" or "auto".
        near_plane: Gaussians that are nearer are left out. By default 0.01, or less if the scene is tiny.
        depth: "center", "plane" or "volume", as in `rasterization`.
    """

    def __init__(
        self,
        splats: Splats,
        device: str | torch.device = "auto",
        near_plane: float | None = None,
        depth: str = "center",
    ) -> None:
        checks.one_of("depth", depth, DEPTHS)
        self.splats, self.device = (
            splats,
            device if isinstance(device, torch.device) else devices.resolve(device),
        )
        self._options: dict[str, Any] = {
            "near_plane": near_plane_for(splats.means) if near_plane is None else near_plane,
            "depth": depth,
            "rasterize_mode": splats.rasterize_mode,
        }
        self.on_device = splats.to(self.device)
        self._prepared = PreparedSplats(self.on_device) if self.device.type == "cpu" else None
        self._kept: tuple[tuple, Winners] | None = None

    @property
    def depth_mode(self) -> str:
        return self._options["depth"]

    @property
    def near_plane(self) -> float:
        return self._options["near_plane"]

    @property
    def plain(self) -> "Renderer":
        """A renderer whose `splats` are all that this one draws. It differs only for an edited scene."""
        return self

    def for_plain(self, rows: Tensor) -> Tensor:
        """Turns a value for each of `splats` into one for each of `plain.splats`."""
        return rows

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

    def color(
        self, camera: Camera, spp: int | None = None, seed: int | None = 0, backdrop: float = 0.0
    ) -> Tensor:
        """Renders RGB [H,W,3] in [0, 1], over a background of the grey level `backdrop`."""
        image, alphas = self._blend("color", camera, spp, seed)
        return (image + backdrop * (1 - alphas) if backdrop else image).clamp_(0, 1)

    def depth(self, camera: Camera, spp: int | None = None, seed: int | None = 0) -> Tensor:
        """Renders a map [H,W] of the expected camera z of what each pixel sees, or 0 where it sees nothing."""
        image, alphas = self._blend("depth", camera, spp, seed)
        return (image / alphas.clamp(min=1e-10))[..., 0]

    def rasterize(self, rows: Tensor, camera: Camera, spp: int | None = None, seed: int | None = 0) -> Tensor:
        """Blends any values [N,D], a row for each Gaussian, into an image [H,W,D]."""
        return self._blend(rows, camera, spp, seed)[0]

    def ids(self, camera: Camera, spp: int = 1, seed: int | None = 0) -> Tensor:
        """Finds the Gaussian that each sample sees: int32 [S,H,W], with -1 for none, as `visibility` does."""
        if self._prepared:
            return self._prepared.ids(self._view(camera), self.depth_mode, spp, seed)
        return visibility(
            *self.on_device.geometry, *camera.arguments(self.device), spp, seed, **self._options
        )[0]

    def winners(self, camera: Camera, spp: int, seed: int | None) -> Winners:
        ids = self.ids(camera, spp, seed)
        if self._prepared:
            return Winners(self._prepared.list_winners(ids).long(), ids)
        ids = ids.add_(1).long()
        won = torch.zeros(len(self.splats) + 1, dtype=torch.bool, device=self.device).index_fill_(
            0, ids.flatten(), True
        )
        won[:1].zero_()  # index 0 stands for samples that see no Gaussian
        return Winners(won[1:].nonzero()[:, 0], won.cumsum(0, dtype=torch.int32).sub_(1)[ids])

    def colors_of(self, ids: Tensor, camera: Camera) -> Tensor:
        splats, viewmat = self.on_device, camera.arguments(self.device)[0][0]
        if self._prepared:
            return self._prepared.shaded(ids.int(), viewmat.float().contiguous())
        return view_colors(splats.means[ids], splats.sh[ids], splats.sh_degree, viewmat)

    def kept_winners(self, camera: Camera, spp: int, seed: int) -> Winners:
        """Like `winners`, but returns the cached result if the arguments are the same as in the last call."""
        key = (camera.viewmat.tolist(), camera.K.tolist(), camera.width, camera.height, spp, seed)
        kept = self._kept  # read once: another thread may replace it
        if kept is None or kept[0] != key:
            kept = self._kept = key, self.winners(camera, spp, seed)
        return kept[1]

    def _blend(
        self, rows: Tensor | str, camera: Camera, spp: int | None, seed: int | None
    ) -> tuple[Tensor, Tensor]:
        splats = self.on_device
        values, is_shaded = (rows, False) if isinstance(rows, Tensor) else (splats.sh, True)
        if self._prepared and not needs_gradient(*splats.geometry, values, camera.viewmat):
            return self._prepared.blend(rows, self._view(camera), self.depth_mode, spp, seed)
        image, alphas, _ = rasterization(
            *splats.geometry,
            values,
            *camera.arguments(self.device),
            sh_degree=splats.sh_degree if is_shaded else None,
            render_mode="D" if is_shaded and rows == "depth" else "RGB",
            spp=spp,
            seed=seed,
            **self._options,
        )
        return image[0], alphas[0]

    def _view(self, camera: Camera) -> View:
        viewmats, Ks, width, height = camera.arguments(self.device)
        viewmats, Ks = checks.cameras(viewmats, Ks, self.device)
        frustum = checks.frustum(width, height, self.near_plane, _FAR_PLANE, _RADIUS_CLIP, _EPS2D)
        return View(viewmats[0], Ks[0], frustum, self.splats.antialiased)
