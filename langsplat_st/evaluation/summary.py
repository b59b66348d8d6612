"""Summarises trials as hit counts, confidence intervals and flips: queries whose outcome differs from sorted."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any

from langsplat_st.evaluation.run import Record
from langsplat_st.evaluation.selection import RIGHT_IOU
from langsplat_st.support.markdown import method_name

STAGES = ("projection", "rasterization", "decoding", "scoring")
_Z = 1.96  # for 95%


@dataclass(frozen=True)
class Row:
    """One scene at one SPP. Counts and mIoU are means over the seeds."""

    scene: str
    spp: int | str  # a number, or "sorted"
    hits: float
    queries: int
    miou: float | None
    strict_hits: float
    hits_by_seed: list[int]
    interval: tuple[float, float]  # of the accuracy, in [0, 1]
    flips: list[dict[str, Any]]  # the queries whose hit or miss differs from that of sorted rendering
    milliseconds: dict[str, float | None]  # the median time per frame, by stage


@dataclass(frozen=True)
class Overall:
    """Different scenes at one SPP. `accuracy` is the unweighted mean over them, as published; `hits` is their sum."""

    spp: int | str
    accuracy: float
    interval: tuple[float, float]
    hits: float
    strict_hits: float
    queries: int
    miou: float | None
    milliseconds: dict[str, float | None]
    scenes: list[str]  # the names of those that are pooled


def wilson(share: float, count: float) -> tuple[float, float]:
    """The 95% Wilson score interval of a proportion `share` of `count` queries.

    It measures the uncertainty from the choice of queries, not the variation between seeds.
    """
    middle = (share + _Z**2 / (2 * count)) / (1 + _Z**2 / count)
    half = _Z * math.sqrt(share * (1 - share) / count + (_Z / (2 * count)) ** 2) / (1 + _Z**2 / count)
    return max(0.0, middle - half), min(1.0, middle + half)


def rows_of(scene: str, record: Record) -> list[Row]:
    when_sorted = {(t.view, t.query): t.found.hit for t in record.trials if t.spp is None}
    rows = []
    for spp, frames in record.seconds.items():
        trials = [t for t in record.trials if t.spp == spp]
        seeds = sorted({t.seed for t in trials})
        queries, by_seed = (
            len(trials) // len(seeds),
            [sum(t.found.hit for t in trials if t.seed == s) for s in seeds],
        )
        flipped = Counter(
            (t.view, t.query)
            for t in trials
            if when_sorted.get((t.view, t.query), t.found.hit) != t.found.hit
        )
        rows.append(
            Row(
                scene=scene,
                spp="sorted" if spp is None else spp,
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
            )
        )
    return rows


def selection_of(record: Record) -> dict[str, float] | None:
    """The mean IoU of the selections in 3D, and the fraction that are right. None if no label has a mask."""
    ious = record.selections
    return {"miou": fmean(ious), "accuracy": fmean(iou > RIGHT_IOU for iou in ious)} if ious else None


def overall(rows: Sequence[Row]) -> list[Overall]:
    means = []
    for spp in dict.fromkeys(row.spp for row in rows):
        scenes = [row for row in rows if row.spp == spp]
        accuracy = fmean(row.hits / row.queries for row in scenes)
        # The effective sample size: an unweighted mean over scenes has the variance of this many pooled queries.
        effective = len(scenes) ** 2 / sum(1 / row.queries for row in scenes)
        means.append(
            Overall(
                spp=spp,
                accuracy=accuracy,
                interval=wilson(accuracy, effective),
                hits=sum(row.hits for row in scenes),
                strict_hits=sum(row.strict_hits for row in scenes),
                queries=sum(row.queries for row in scenes),
                miou=_mean([row.miou for row in scenes]),
                milliseconds={stage: _mean([row.milliseconds[stage] for row in scenes]) for stage in STAGES},
                scenes=[row.scene for row in scenes],
            )
        )
    return means


def titles(means: Sequence[Overall]) -> list[str]:
    """A name for each entry: how it was rendered, after which fields it pools if the entries differ in that."""
    has_rivals = any(mean.scenes != means[0].scenes for mean in means)
    return [(f"{' + '.join(mean.scenes)}, " if has_rivals else "") + method_name(mean.spp) for mean in means]


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
