"""Summarises trials as hit counts, confidence intervals and flips: queries whose outcome differs from sorted."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any

from langsplat_st.evaluation.run import SORTED, Record
from langsplat_st.evaluation.selection import RIGHT_IOU

STAGES = ("projection", "rasterization", "decoding", "scoring")
_Z = 1.96  # for 95%


@dataclass(frozen=True)
class Row:
    """One scene by one method. Counts and mIoU are means over the seeds."""

    scene: str
    method: str  # such as "sorted", "4 SPP", "1 SPP resolved", or the name of a user's function
    spp: int | str | None  # a number, or "sorted"; None for a user's function
    resolve: bool
    hits: float
    queries: int
    miou: float | None
    strict_hits: float
    hits_by_seed: list[int]
    interval: tuple[float, float]  # of the accuracy, in [0, 1]
    flips: list[dict[str, Any]]  # the queries whose hit or miss differs from that of sorted rendering
    milliseconds: dict[str, float | None]  # the median time per frame, by stage
    psnr: float | None  # of the views' colours against the sorted ones, if they are sampled
    color_ms: float | None  # the median time to render those


@dataclass(frozen=True)
class Overall:
    """Different scenes by one method. `accuracy` is their unweighted mean, as published; `hits` is their sum."""

    method: str
    spp: int | str | None
    resolve: bool
    accuracy: float
    interval: tuple[float, float]
    hits: float
    strict_hits: float
    queries: int
    miou: float | None
    milliseconds: dict[str, float | None]
    scenes: list[str]  # the names of those that are pooled
    psnr: float | None
    color_ms: float | None

    @property
    def heatmap_ms(self) -> float:
        """The time for all the heatmaps of a frame."""
        return sum(ms or 0 for stage, ms in self.milliseconds.items() if stage != "scoring")


def wilson(share: float, count: float) -> tuple[float, float]:
    """The 95% Wilson score interval of a proportion `share` of `count` queries.

    It measures the uncertainty from the choice of queries, not the variation between seeds.
    """
    middle = (share + _Z**2 / (2 * count)) / (1 + _Z**2 / count)
    half = _Z * math.sqrt(share * (1 - share) / count + (_Z / (2 * count)) ** 2) / (1 + _Z**2 / count)
    return max(0.0, middle - half), min(1.0, middle + half)


def rows_of(scene: str, record: Record) -> list[Row]:
    when_sorted = {(t.view, t.query): t.found.hit for t in record.trials if t.way == SORTED}
    rows = []
    for way, frames in record.seconds.items():
        trials = [t for t in record.trials if t.way == way]
        colors = record.colors.get(way)
        seeds = sorted({t.seed for t in trials})
        queries, by_seed = (
            len(trials) // len(seeds),
            [sum(t.found.hit for t in trials if t.seed == s) for s in seeds],
        )
        flipped = Counter(
            (t.view, t.query)
            for t in trials
            if not isinstance(way, str) and when_sorted.get((t.view, t.query), t.found.hit) != t.found.hit
        )
        rows.append(
            Row(
                scene=scene,
                method=str(way),
                spp=None if isinstance(way, str) else way.spp or "sorted",
                resolve=not isinstance(way, str) and way.resolve,
                hits=fmean(by_seed),
                queries=queries,
                miou=_mean([t.iou for t in trials]),
                strict_hits=sum(t.found.strict_hit for t in trials) / len(seeds),
                hits_by_seed=by_seed,
                interval=wilson(fmean(by_seed) / queries, queries),
                flips=[
                    {
                        "view": view,
                        "query": query,
                        "to": "miss" if when_sorted[view, query] else "hit",
                        "seeds": count,
                    }
                    for (view, query), count in flipped.items()
                ],
                milliseconds={
                    s: 1000 * median(f[s] for f in frames) if s in frames[0] else None for s in STAGES
                },
                psnr=fmean(_decibels(error) for error, _ in colors) if colors and way != SORTED else None,
                color_ms=1000 * median(seconds for _, seconds in colors) if colors else None,
            )
        )
    return rows


def selection_of(record: Record) -> dict[str, float] | None:
    """The mean IoU of the selections in 3D, and the fraction that are right. None if no label has a mask."""
    ious = record.selections
    return {"miou": fmean(ious), "accuracy": fmean(iou > RIGHT_IOU for iou in ious)} if ious else None


def overall(rows: Sequence[Row]) -> list[Overall]:
    means = []
    for method in dict.fromkeys(row.method for row in rows):
        scenes = [row for row in rows if row.method == method]
        accuracy = fmean(row.hits / row.queries for row in scenes)
        # The effective sample size: an unweighted mean over scenes has the variance of this many pooled queries.
        effective = len(scenes) ** 2 / sum(1 / row.queries for row in scenes)
        means.append(
            Overall(
                method=method,
                spp=scenes[0].spp,
                resolve=scenes[0].resolve,
                accuracy=accuracy,
                interval=wilson(accuracy, effective),
                hits=sum(row.hits for row in scenes),
                strict_hits=sum(row.strict_hits for row in scenes),
                queries=sum(row.queries for row in scenes),
                miou=_mean([row.miou for row in scenes]),
                milliseconds={stage: _mean([row.milliseconds[stage] for row in scenes]) for stage in STAGES},
                scenes=[row.scene for row in scenes],
                psnr=_mean([row.psnr for row in scenes]),
                color_ms=_mean([row.color_ms for row in scenes]),
            )
        )
    return means


def titles(means: Sequence[Overall]) -> list[str]:
    """A name for each entry: how it was rendered, after which fields it pools if the entries differ in that."""
    has_rivals = any(mean.scenes != means[0].scenes for mean in means)
    return [(f"{' + '.join(mean.scenes)}, " if has_rivals else "") + mean.method for mean in means]


def _decibels(error: float) -> float:
    return -10 * math.log10(max(error, 1e-12))


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
