"""Times one kind of frame."""

import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from langsplat_st.bench import peer
from langsplat_st.geometry import Camera, Splats
from langsplat_st.geometry.splats import SH_DC
from langsplat_st.raster import rasterization
from langsplat_st.render import spp
from langsplat_st.support import timing

STAGES = ("projection", "binning", "blending", "gathering", "other")
_MOST_ROUNDS = 9


@dataclass(frozen=True)
class Timed:
    ms: float  # the median
    stages: dict[str, float]  # in ms


class Method(NamedTuple):
    spp: int | None  # None sorts
    renderer: str = "ours"  # or "gsplat", which only sorts
    resolve: bool = False

    def __str__(self) -> str:
        return str(spp.Method(self.spp, self.resolve)) + (" (gsplat)" if self.renderer == "gsplat" else "")

    @property
    def rasterization(self) -> Callable[..., tuple[Tensor, Tensor, dict[str, Any]]]:
        return (
            peer.rasterization
            if self.renderer == "gsplat"
            else partial(rasterization, spp=self.spp, seed=0, resolve=self.resolve)
        )


def rows_of(splats: Splats, channels: int) -> Tensor:
    """The base colours, repeated to fill [N,channels], so that a wide image has the same PSNR as the RGB image."""
    return (splats.sh[:, 0] * SH_DC + 0.5).clamp(0, 1)[:, torch.arange(channels) % 3].contiguous()


def draw(splats: Splats, rows: Tensor, camera: Camera, method: Method) -> Tensor:
    return method.rasterization(*splats.geometry, rows, *camera.arguments(rows.device))[0]


def psnr(splats: Splats, camera: Camera, method: Method) -> float:
    """The stochastic image's PSNR against the sorted image, capped at 120 dB."""
    rows = rows_of(splats, 3)
    error = (
        (draw(splats, rows, camera, method) - draw(splats, rows, camera, Method(None)))
        .nan_to_num()
        .square()
        .mean()
    )
    return float(-10 * error.clamp(min=1e-12).log10())


def forward(splats: Splats, rows: Tensor, camera: Camera, method: Method, seconds: float) -> Timed:
    return timed(
        partial(method.rasterization, *splats.geometry, rows, *camera.arguments(rows.device)),
        rows.device,
        seconds,
    )


def backward(splats: Splats, rows: Tensor, camera: Camera, method: Method, seconds: float) -> Timed:
    """Times the backward pass alone, with gradients for every input."""
    means, quats, scales, opacities, rows = inputs = [
        t.detach().requires_grad_() for t in (*splats.geometry, rows)
    ]
    image = draw(Splats(means, quats, scales, opacities, splats.sh), rows, camera, method)
    return timed(
        lambda: torch.autograd.grad(image, inputs, image.detach(), retain_graph=True), rows.device, seconds
    )


def timed(run: Callable[[], object], device: torch.device, seconds: float) -> Timed:
    """Times `run`, repeating it for about `seconds`. On a CPU, a run that takes longer than that is made only once."""

    def once(split: bool) -> dict[str, float]:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        start = time.perf_counter()
        with ExitStack() as stack:
            stages = stack.enter_context(timing.recording(device, fine=True)) if split else {}
            run()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        whole = time.perf_counter() - start
        return {"whole": whole, "other": whole - sum(stages.values()), **stages}

    on_gpu = device.type == "cuda"
    rounds = [once(split=True)]
    if on_gpu or rounds[0]["whole"] < seconds:  # discard the first round: it warms up, or compiles
        rounds = [once(split=True)]
        while len(rounds) < _MOST_ROUNDS and sum(r["whole"] for r in rounds) < seconds:
            rounds.append(once(split=True))
    # Timing the stages makes a GPU synchronise between them, so the total is timed in separate runs.
    wholes = [once(split=False) for _ in rounds] if on_gpu else rounds
    return Timed(
        1000 * statistics.median(r["whole"] for r in wholes),
        {stage: 1000 * statistics.median(r[stage] for r in rounds) for stage in STAGES if stage in rounds[0]},
    )
