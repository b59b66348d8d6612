"""Blends any per-Gaussian values into one camera's view."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

from torch import Tensor

from langsplat_st.geometry import Camera
from langsplat_st.raster import checks
from langsplat_st.render.renderer import Renderer, Winners
from langsplat_st.support import timing

_KEPT_SAMPLES = 2**24  # the largest id buffer that is kept between calls: 64 MB
_KEPT_SPP = 16  # past this, gathering from a buffer is no faster than rasterizing again
_VALUES_AT_ONCE = 2**26  # the most values that `blend_in_parts` handles at a time: 256 MB


class RenderPass:
    """One camera's view with a fixed set of samples, which can blend any rows of per-Gaussian values.

    With `keep`, the renderer caches which Gaussian each sample sees, so repeating the pass needs no rasterization.
    """

    def __init__(
        self,
        renderer: Renderer,
        camera: Camera,
        spp: int | None,
        seed: int | None,
        keep: bool = True,
        resolve: bool = False,
    ) -> None:
        self.camera, self.device, self._renderer, self._keep = camera, renderer.device, renderer, keep
        self._spp = None if spp is None else checks.integer("spp", spp, 1, checks.MAX_SPP)
        self._resolve = checks.resolvable(resolve, spp, renderer.depth_mode)
        self._seed = 0 if spp is None else checks.seed(seed)

    def blend(self, rows: Tensor) -> Tensor:
        """Blends per-Gaussian values [N,D] into an image [H,W,D]."""
        return self.blend_lazily(lambda ids: rows if ids is None else rows[ids.to(rows.device)])

    def blend_lazily(self, rows_of: Callable[[Tensor | None], Tensor]) -> Tensor:
        """Like `blend`, but computes only the rows needed. `rows_of` takes their Gaussian ids, or None for all."""
        winners = self._winners
        rows = rows_of(winners.ids if winners else None).to(self.device)
        with timing.stage("rasterization"):
            if winners:
                return winners.blend(rows)
            return self._renderer.rasterize(rows, self.camera, self._spp, self._seed, resolve=self._resolve)

    @property
    def rows_needed(self) -> int:
        return len(self._winners.ids if self._winners else self._renderer.splats)

    def blend_in_parts(self, rows_of: Callable[..., Tensor], channels: int) -> Iterator[tuple[slice, Tensor]]:
        """Like `blend_lazily`, but yields (channel slice, image) a few channels at a time, to limit memory.

        `rows_of` also receives the slice, as the keyword argument `channels`.
        """
        step = max(1, _VALUES_AT_ONCE // max(self.rows_needed, self.camera.height * self.camera.width))
        for some in (slice(first, first + step) for first in range(0, channels, step)):
            yield some, self.blend_lazily(partial(rows_of, channels=some))

    @cached_property
    def _winners(self) -> Winners | None:
        """The Gaussian that each sample sees. None for sorted blending, or if there are too many samples to store."""
        spp, camera = self._spp, self.camera
        if spp is None or spp > _KEPT_SPP or spp * camera.width * camera.height > _KEPT_SAMPLES:
            return None
        with timing.stage("rasterization"):
            return (self._renderer.kept_winners if self._keep else self._renderer.winners)(
                camera, spp, self._seed, self._resolve
            )
