"""Compares sorted rendering with plain and resolved sampling, of one view and one query."""

import math
import time
from dataclasses import dataclass
from typing import Literal

from scipy import ndimage
from torch import Tensor

from langsplat_st.asking.finding import THRESHOLD, Finding
from langsplat_st.asking.peaks import best_level
from langsplat_st.geometry import Camera
from langsplat_st.render.render_pass import RenderPass
from langsplat_st.render.renderer import Renderer
from langsplat_st.render.spp import Method, methods_of
from langsplat_st.scene import Scene

Show = Literal["color", "features", "relevancy"]
_SAME_PEAK = 0.03  # peaks within this fraction of the longer side agree; it is the size of LERF's window


@dataclass(frozen=True, eq=False)
class Side:
    values: Tensor  # [H,W,3], or [H,W,1] of relevancy
    milliseconds: float
    heat: Tensor | None = None  # [H,W], with its contrast stretched for display; None without a query
    peak: tuple[int, int] | None = None  # None also if the view shows none of the instances


@dataclass(frozen=True, eq=False)
class Comparison:
    exact: Side
    sampled: Side

    @property
    def difference(self) -> Tensor:
        """[H,W]: the absolute difference between the two renders, averaged over channels."""
        return (self.exact.values - self.sampled.values).abs().mean(2)

    @property
    def psnr(self) -> float:
        return float(-10 * (self.exact.values - self.sampled.values).square().mean().log10())

    @property
    def peaks_apart(self) -> float | None:
        return (
            math.dist(self.exact.peak, self.sampled.peak) if self.exact.peak and self.sampled.peak else None
        )

    @property
    def peaks_agree(self) -> bool:
        """Whether the two peaks are close, or lie in the same connected high-relevancy region of the sorted map.

        Distance alone is not enough, because peaks on an object of uniform relevancy may be far apart.
        """
        if self.exact.heat is None or not (self.exact.peak and self.sampled.peak):
            return False
        regions = ndimage.label(self.exact.heat.numpy() >= THRESHOLD * float(self.exact.heat.max()))[0]
        first, second = (regions[y, x] for x, y in (self.exact.peak, self.sampled.peak))
        near = math.dist(self.exact.peak, self.sampled.peak) <= _SAME_PEAK * max(regions.shape)
        return near or bool(first == second != 0)


def compare(
    scene: Scene,
    camera: Camera,
    show: Show,
    spp: int,
    asked: Finding | None,
    level: int | None = None,
    depth: str = "center",
) -> list[Comparison]:
    """Compares sorted with plain and then with resolved samples, timing one frame of each with no cached samples.

    Relevancy needs `asked`. Volume depth cannot be sorted or resolved, so those two then have plane depth.
    """

    def renderer(method: Method) -> Renderer:
        return scene.renderer.with_depth("plane" if depth == "volume" and method != Method(spp) else depth)

    def render(method: Method, camera: Camera) -> RenderPass:
        return RenderPass(renderer(method), camera, method.spp, 0, keep=False, resolve=method.resolve)

    def maps(method: Method, camera: Camera) -> Tensor:
        assert asked is not None
        return scene.searcher.maps([asked], render(method, camera))[0].cpu()

    def drawn(method: Method, camera: Camera) -> Tensor:
        if show == "relevancy":
            return maps(method, camera)
        if show == "color":
            return renderer(method).color(camera, method.spp, resolve=method.resolve).cpu()
        colors = scene.palette.colors(level or 2)
        return render(method, camera).blend(colors).cpu()

    def side(method: Method) -> Side:
        drawn(method, camera.reduced(8))  # so that the time includes no compiling or loading
        start = time.perf_counter()
        values = drawn(method, camera)
        milliseconds = 1000 * (time.perf_counter() - start)
        if asked is None:
            return Side(values, milliseconds)
        levels = values if show == "relevancy" else maps(method, camera)
        heat = levels[(level or (asked.level if asked.is_relative else best_level(levels))) - 1]
        peak, in_view = asked.peak(heat, render(method, camera), level)
        shown = heat[..., None] if show == "relevancy" else values
        return Side(shown, milliseconds, asked.contrast(heat), peak if in_view else None)

    exact, *sampled = map(side, methods_of([None, spp], resolve=True))
    return [Comparison(exact, each) for each in sampled]
