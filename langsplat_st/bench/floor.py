"""A roofline lower bound on a frame's time: the larger of its memory time and its arithmetic time at peak rates.

The bound counts only the work that any renderer of the same image has to do, as if it knew in advance what is hidden.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from langsplat_st.bench.frames import timed
from langsplat_st.geometry import Camera, Splats
from langsplat_st.raster import rasterization, visibility
from langsplat_st.raster.stages import MAX_ALPHA, MIN_ALPHA

_GEOMETRY_BYTES = 44  # per Gaussian
_PROJECTION, _ALPHA = 200, 20  # operations per Gaussian in view, and per fragment's opacity
_OPAQUE = 1e-4  # the transmittance at which a sorted pixel stops
_PROBED_SIDE = 12  # fragments are counted on a square grid with this many rays per side


class Rates(NamedTuple):
    bytes: float  # per second, written to memory that is already mapped
    operations: float  # per second, in a float32 matrix product


@dataclass(frozen=True)
class Floor:
    megabytes: float
    megaflops: float
    ms: float


def measure_rates(device: torch.device, seconds: float) -> Rates:
    block, side = torch.ones(2**27, device=device), 8192 if device.type == "cuda" else 1024
    square = block[: side**2].view(side, side)
    writing, multiplying = (
        timed(run, device, max(seconds, 0.1)).ms / 1000
        for run in (lambda: block.fill_(1), lambda: square @ square)
    )
    return Rates(4 * len(block) / writing, 2 * side**3 / multiplying)


class Work:
    """Counts the Gaussians and fragments in one view of a scene, from which `floor` computes the bound."""

    def __init__(self, splats: Splats, camera: Camera) -> None:
        view = camera.arguments(splats.means.device)
        meta = rasterization(*splats.geometry, splats.means, *view, spp=1, seed=0, packed=True)[2]
        self._count, self._in_view, self._pixels = (
            len(splats),
            len(meta["depths"]),
            camera.width * camera.height,
        )
        self._winners = len(visibility(*splats.geometry, *view, seed=0).unique())
        order = meta["depths"].argsort()
        footprints = [meta[key][order] for key in ("means2d", "conics", "opacities")]
        steps = (torch.arange(_PROBED_SIDE) + 0.5) / _PROBED_SIDE
        rays = torch.cartesian_prod(steps * camera.width, steps * camera.height).to(order.device)
        self._light = torch.cat([_light_at_fragments(ray, *footprints) for ray in rays])

    def floor(self, channels: int, spp: int | None, rates: Rates) -> Floor:
        if spp is None:
            looked_at = float((self._light >= _OPAQUE).sum()) / _PROBED_SIDE**2
            sums = 2 * looked_at
        else:  # a fragment must be evaluated if any sample reaches it
            looked_at, sums = float((1 - (1 - self._light) ** spp).sum()) / _PROBED_SIDE**2, spp - 1
        moved = (
            _GEOMETRY_BYTES * self._count + 4 * channels * self._winners + 4 * (channels + 1) * self._pixels
        )
        operations = _PROJECTION * self._in_view + self._pixels * (_ALPHA * looked_at + sums * channels)
        return Floor(
            moved / 1e6, operations / 1e6, 1000 * max(moved / rates.bytes, operations / rates.operations)
        )


def _light_at_fragments(pixel: Tensor, centres: Tensor, conics: Tensor, opacities: Tensor) -> Tensor:
    """The transmittance in front of each of a pixel's fragments, for Gaussians in order of depth."""
    (dx, dy), (a, b, c) = (pixel - centres).T, conics.T
    alphas = opacities * (-0.5 * (a * dx * dx + c * dy * dy) - b * dx * dy).clamp(min=-20).exp()
    through = 1 - alphas[alphas >= MIN_ALPHA].clamp(max=MAX_ALPHA)
    return through.cumprod(0) / through
