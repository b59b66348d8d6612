"""Draws one set of splats from any camera, and remembers what an unmoved camera sees."""

import copy
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from langsplat_st import timing
from langsplat_st.geometry import Camera, Splats
from langsplat_st.raster import checks, gather, rasterization, visibility
from langsplat_st.raster.stages import DEPTHS

_KEPT_SAMPLES = 2**24  # the largest id buffer that is kept between calls: 64 MB
_KEPT_SPP = 16  # past this, gathering from a buffer is no faster than rasterizing again
_VALUES_AT_ONCE = 2**26  # of the rows of a wide map: 256 MB


class Winners(NamedTuple):
    """An id buffer, renumbered. Few of a scene's Gaussians win a sample, and only their rows are needed."""

    ids: Tensor  # [U]
    places: Tensor  # [S,H,W]: indices into those, or -1


class Renderer:
    """`splats` stay where they are, and `on_device` is the copy that is drawn. `spp=None` sorts."""

    def __init__(
        self, splats: Splats, device: torch.device, near_plane: float = 0.01, depth: str = "center"
    ) -> None:
        checks.one_of("depth", depth, DEPTHS)
        self.splats, self.device = splats, device
        self._options: dict[str, Any] = {
            "near_plane": near_plane,
            "depth": depth,
            "rasterize_mode": splats.rasterize_mode,
        }
        self.on_device = splats.to(device)
        self._kept: tuple[tuple, Winners] | None = None

    def but(self, splats: Splats | None = None, depth: str | None = None) -> "Renderer":
        """One like this, for other splats or another depth mode."""
        other = copy.copy(self)  # which shares what is already on the device
        if splats is not None:
            other.splats, other.on_device = splats, splats.to(self.device)
        other._options, other._kept = self._options | ({"depth": depth} if depth else {}), None
        return other

    def describe(self, spp: int | None) -> str:
        """How and where such a frame is drawn, to stand beside its time."""
        method = "sorted" if spp is None else f"{spp} SPP"
        return f"{method}, on the {'GPU' if self.device.type == 'cuda' else 'CPU'}"

    def color(self, camera: Camera, spp: int | None, seed: int | None, backdrop: float = 0.0) -> Tensor:
        """[H,W,3], in [0, 1]."""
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
        won[:1].zero_()  # that place stands for no winner
        return Winners(won[1:].nonzero()[:, 0], won.cumsum(0, dtype=torch.int32).sub_(1)[ids])

    def kept_winners(self, camera: Camera, spp: int, seed: int) -> Winners:
        """`winners`, which are not drawn again if they are the last ones asked for."""
        key = (camera.viewmat.tolist(), camera.K.tolist(), camera.width, camera.height, spp, seed)
        kept = self._kept  # read once: another thread may replace it
        if kept is None or kept[0] != key:
            kept = self._kept = key, self.winners(camera, spp, seed)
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
        return self.blend_lazily(lambda ids: rows if ids is None else rows[ids.to(rows.device)])

    def blend_lazily(self, rows_of: Callable[[Tensor | None], Tensor]) -> Tensor:
        """`blend`, where `rows_of` takes the ids whose rows are needed, or None for all."""
        winners = self._winners
        rows = rows_of(winners.ids if winners else None).to(self.device)
        with timing.stage("rasterization"):
            if winners:
                return gather(winners.places, rows)
            return self._renderer.rasterize(rows, self.camera, self._spp, self._seed)

    @property
    def rows_needed(self) -> int:
        return len(self._winners.ids if self._winners else self._renderer.splats)

    def blend_in_parts(self, rows_of: Callable[..., Tensor], channels: int) -> Iterator[tuple[slice, Tensor]]:
        """`blend_lazily`, some channels at a time. `rows_of` also takes a slice, as `channels`."""
        step = max(1, _VALUES_AT_ONCE // max(self.rows_needed, self.camera.height * self.camera.width))
        for some in (slice(first, first + step) for first in range(0, channels, step)):
            yield some, self.blend_lazily(partial(rows_of, channels=some))

    @cached_property
    def _winners(self) -> Winners | None:
        """None if it sorts, or has too many samples to hold."""
        spp, camera = self._spp, self.camera
        if spp is None or spp > _KEPT_SPP or spp * camera.width * camera.height > _KEPT_SAMPLES:
            return None
        with timing.stage("rasterization"):
            return (self._renderer.kept_winners if self._keep else self._renderer.winners)(
                camera, spp, self._seed
            )
