"""Renders one set of splats from any camera."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from langsplat_st.geometry import Camera, Splats
from langsplat_st.raster import checks, gather, rasterization, visibility
from langsplat_st.raster.api import resolver, view_colors
from langsplat_st.raster.chunks import View
from langsplat_st.raster.differentiable import needs_gradient
from langsplat_st.raster.prepared import PreparedSplats
from langsplat_st.raster.stages import DEPTHS, Gaussians
from langsplat_st.render.spp import Method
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
    resolved: Callable[[Tensor], tuple[Tensor, Tensor]] | None = (
        None  # gives an image and its alphas, from rows
    )

    def blend(self, rows: Tensor) -> Tensor:
        """An image [H,W,D], from a row [U,D] for each of `ids`."""
        return self.resolved(rows)[0] if self.resolved else gather(self.places, rows)


class Renderer:
    """Draws many frames of the same splats, faster than `rasterization` and with exactly its results.

    On a CPU, the first frame groups the Gaussians into chunks of neighbours. From then on, a frame skips the chunks
    that are out of view or, with `spp`, hidden. So the splats must not be changed afterwards: make a new renderer.

    In every method, `spp=None` is sorted blending, and `seed=None` draws new samples. With `resolve`, a sampled
    picture is smooth but biased, as in `rasterization`. Results are on `device`.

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

    def describe(self, spp: int | None, resolve: bool = False) -> str:
        """Returns the method and device as text to show beside a timing, such as "4 SPP, on the GPU"."""
        return f"{Method(spp, resolve)}, on the {'GPU' if self.device.type == 'cuda' else 'CPU'}"

    def color(
        self,
        camera: Camera,
        spp: int | None = None,
        seed: int | None = 0,
        backdrop: float = 0.0,
        *,
        resolve: bool = False,
    ) -> Tensor:
        """Renders RGB [H,W,3] in [0, 1], over a background of the grey level `backdrop`."""
        image, alphas = self._blend("color", camera, spp, seed, resolve)
        return (image + backdrop * (1 - alphas) if backdrop else image).clamp_(0, 1)

    def depth(
        self, camera: Camera, spp: int | None = None, seed: int | None = 0, *, resolve: bool = False
    ) -> Tensor:
        """Renders a map [H,W] of the expected camera z of what each pixel sees, or 0 where it sees nothing."""
        image, alphas = self._blend("depth", camera, spp, seed, resolve)
        return (image / alphas.clamp(min=1e-10))[..., 0]

    def rasterize(
        self,
        rows: Tensor,
        camera: Camera,
        spp: int | None = None,
        seed: int | None = 0,
        *,
        resolve: bool = False,
    ) -> Tensor:
        """Blends any values [N,D], a row for each Gaussian, into an image [H,W,D]."""
        return self._blend(rows, camera, spp, seed, resolve)[0]

    def ids(self, camera: Camera, spp: int = 1, seed: int | None = 0) -> Tensor:
        """Finds the Gaussian that each sample sees: int32 [S,H,W], with -1 for none, as `visibility` does."""
        if self._prepared:
            return self._prepared.ids(self._view(camera), self.depth_mode, spp, seed)
        return visibility(
            *self.on_device.geometry, *camera.arguments(self.device), spp, seed, **self._options
        )[0]

    def winners(self, camera: Camera, spp: int, seed: int | None, resolve: bool = False) -> Winners:
        if checks.resolvable(resolve, spp, self.depth_mode):
            ids, places, _ = self.winners(camera, spp, seed)
            own = Gaussians(*(part.detach().index_select(0, ids).float() for part in self.on_device.geometry))
            return Winners(ids, places, resolver(own, self._view(camera), self.depth_mode, places))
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

    def depths_of(self, ids: Tensor, camera: Camera) -> Tensor:
        """[U,1]."""
        forward = camera.viewmat[2].to(ids.device)
        return (self.on_device.means[ids] * forward[:3]).sum(1, keepdim=True) + forward[3]

    def kept_winners(self, camera: Camera, spp: int, seed: int, resolve: bool) -> Winners:
        """Like `winners`, but returns the cached result if the arguments are the same as in the last call."""
        key = (camera.viewmat.tolist(), camera.K.tolist(), camera.width, camera.height, spp, seed, resolve)
        kept = self._kept  # read once: another thread may replace it
        if kept is None or kept[0] != key:
            kept = self._kept = key, self.winners(camera, spp, seed, resolve)
        return kept[1]

    def _blend(
        self, rows: Tensor | str, camera: Camera, spp: int | None, seed: int | None, resolve: bool
    ) -> tuple[Tensor, Tensor]:
        splats = self.on_device
        values, is_shaded = (rows, False) if isinstance(rows, Tensor) else (splats.sh, True)
        if self._prepared and not needs_gradient(*splats.geometry, values, camera.viewmat):
            if not checks.resolvable(resolve, spp, self.depth_mode):
                return self._prepared.blend(rows, self._view(camera), self.depth_mode, spp, seed)
            ids, _, resolved = self.winners(camera, spp or 1, seed, resolve)
            assert resolved
            if isinstance(rows, Tensor):
                return resolved(
                    checks.colors(rows, None, 1, splats.means).flatten(0, -2).index_select(0, ids)
                )
            return resolved(self.colors_of(ids, camera) if rows == "color" else self.depths_of(ids, camera))
        image, alphas, _ = rasterization(
            *splats.geometry,
            values,
            *camera.arguments(self.device),
            sh_degree=splats.sh_degree if is_shaded else None,
            render_mode="D" if is_shaded and rows == "depth" else "RGB",
            spp=spp,
            seed=seed,
            resolve=resolve,
            **self._options,
        )
        return image[0], alphas[0]

    def _view(self, camera: Camera) -> View:
        viewmats, Ks, width, height = camera.arguments(self.device)
        viewmats, Ks = checks.cameras(viewmats, Ks, self.device)
        frustum = checks.frustum(width, height, self.near_plane, _FAR_PLANE, _RADIUS_CLIP, _EPS2D)
        return View(viewmats[0], Ks[0], frustum, self.splats.antialiased)
