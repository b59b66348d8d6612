"""The benchmark's sweeps. Each varies one setting of the given view, and times every method at each value."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from langsplat_st.bench import floor, frames, peer
from langsplat_st.geometry import Camera, Splats
from langsplat_st.raster import checks
from langsplat_st.render.spp import methods_of
from langsplat_st.support.errors import InputError
from langsplat_st.support.progress import Progress, silent

log = logging.getLogger(__name__)

SWEEPS = ("channels", "backward", "resolution", "gaussians", "threads")


@dataclass(frozen=True)
class BenchSettings:
    spps: Sequence[int | None] = (None, 1, 2, 4, 8, 16)  # None sorts
    channels: Sequence[int] = (3, 32, 768)  # the sweeps of resolution, Gaussians and threads use the first
    sweeps: Sequence[str] = SWEEPS
    seconds: float = 0.5  # spent on each measurement
    resolve: bool = False  # whether each number of samples is also timed resolved


@dataclass(frozen=True)
class Row:
    sweep: str
    spp: int | str  # a number, or "sorted"
    resolve: bool
    renderer: str  # "ours" or "gsplat"
    channels: int
    width: int
    height: int
    gaussians: int
    threads: int
    ms: float
    stages: dict[str, float]
    psnr: float | None  # of the forward picture against the sorted one
    floor: floor.Floor | None  # for the sweep of channels, unless resolved


class _Case(NamedTuple):
    sweep: str
    channels: int
    camera: Camera
    gaussians: int
    threads: int


def run(
    splats: Splats, camera: Camera, device: torch.device, settings: BenchSettings, progress: Progress = silent
) -> list[Row]:
    methods, threads = _methods(settings, device), torch.get_num_threads()
    cases = [case for case in _cases(settings, camera, len(splats), device) if _fits(case, device)]
    rates, work = floor.measure_rates(device, settings.seconds), floor.Work(splats.to(device), camera)
    rows: list[Row] = []
    psnrs: dict[tuple, float] = {}
    try:
        for case in cases:
            torch.set_num_threads(case.threads)
            thinned = splats.picked(torch.arange(case.gaussians) * len(splats) // max(case.gaussians, 1))
            drawn = thinned.to(device)
            values = frames.rows_of(drawn, case.channels)
            measure = frames.backward if case.sweep == "backward" else frames.forward
            for method in methods:
                spp = method.spp
                progress("Timing", len(rows) / len(cases) / len(methods), case.sweep)
                picture = (case.camera.width, case.gaussians, method)
                if spp and picture not in psnrs:
                    psnrs[picture] = frames.psnr(drawn, case.camera, method)
                time = measure(drawn, values, case.camera, method, settings.seconds)
                rows.append(
                    Row(
                        sweep=case.sweep,
                        spp=spp or "sorted",
                        resolve=method.resolve,
                        renderer=method.renderer,
                        channels=case.channels,
                        width=case.camera.width,
                        height=case.camera.height,
                        gaussians=case.gaussians,
                        threads=case.threads,
                        ms=time.ms,
                        stages=time.stages,
                        psnr=psnrs.get(picture),
                        floor=work.floor(case.channels, spp, rates)
                        if case.sweep == "channels" and not method.resolve
                        else None,
                    )
                )
    finally:
        torch.set_num_threads(threads)
    progress("Timing", 1, "")
    return rows


def _methods(settings: BenchSettings, device: torch.device) -> list[frames.Method]:
    """On a GPU, gsplat is timed beside our sorted rendering if it can be."""
    methods = [
        frames.Method(spp, resolve=resolve) for spp, resolve in methods_of(settings.spps, settings.resolve)
    ]
    if device.type != "cuda" or None not in settings.spps:
        return methods
    if reason := peer.why_unavailable():
        log.warning("gsplat is left out: %s.", reason)
        return methods
    return [frames.Method(None, "gsplat"), *methods]


def _cases(settings: BenchSettings, camera: Camera, count: int, device: torch.device) -> Iterator[_Case]:
    most = torch.get_num_threads()
    for sweep in settings.sweeps:
        usual = _Case(sweep, settings.channels[0], camera, count, most)
        if sweep in ("channels", "backward"):
            yield from (usual._replace(channels=channels) for channels in settings.channels)
        elif sweep == "resolution":
            for factor in (0.5, 1, 2):
                size = (max(1, round(factor * side)) for side in (camera.width, camera.height))
                yield usual._replace(camera=camera.resized(*size))
        elif sweep == "gaussians":
            yield from (usual._replace(gaussians=count // divisor) for divisor in (4, 2, 1))
        elif device.type == "cpu":
            counts = sorted({most, *(2**i for i in range(most.bit_length()))})
            yield from (usual._replace(threads=threads) for threads in counts)


def _fits(case: _Case, device: torch.device) -> bool:
    """Whether a case fits in 40% of the memory, since swapping would spoil the times. Gradients double its size."""
    copies = 4 if case.sweep == "backward" else 2
    try:
        checks.fits_in_memory(
            (copies, case.camera.width * case.camera.height + case.gaussians, case.channels), device
        )
    except InputError:
        log.warning("Left out for want of memory: %d channels in the sweep of %s.", case.channels, case.sweep)
        return False
    return True
