"""Formats a run as Markdown and CSV. Queries and names are escaped, so they are never read as markup or formulas."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

from langsplat_st.evaluation.run import Record, Trial
from langsplat_st.evaluation.summary import STAGES, Overall, Row, titles
from langsplat_st.support.markdown import literal, markdown_table
from langsplat_st.support.spreadsheets import formula_escaped

COLUMNS = ("scene", "view", "query", "spp", "seed", "hit", "strict_hit", "level", "x", "y", "ties", "iou")


def markdown(rows: Sequence[Row], means: Sequence[Overall], captures: Mapping[str, str]) -> str:
    """`captures` says what each scene shows. Fields of one capture share a column, which is named after it."""
    columns = list(dict.fromkeys(captures.values()))
    headings = list(captures) if len(columns) == len(captures) else columns
    named = list(zip(map(literal, titles(means)), means, strict=True))

    def scores(mean: Overall) -> list[str]:
        own = {
            captures[row.scene]: row for row in rows if row.method == mean.method and row.scene in mean.scenes
        }
        return [_cell(own[column]) if column in own else "-" for column in columns]

    accuracy = markdown_table(
        ["Method", *map(literal, headings), "Mean accuracy (95% interval)", "Hits", "Strict hits", "mIoU"],
        (
            [
                title,
                *scores(mean),
                f"{100 * mean.accuracy:.1f}% ({100 * mean.interval[0]:.0f} to {100 * mean.interval[1]:.0f})",
                f"{round(mean.hits, 1):g}/{mean.queries}",
                f"{round(mean.strict_hits, 1):g}",
                "no masks" if mean.miou is None else f"{100 * mean.miou:.1f}",
            ]
            for title, mean in named
        ),
    )
    times = markdown_table(
        ["ms a frame", *STAGES],
        (
            [title, *("-" if ms is None else f"{ms:.1f}" for ms in mean.milliseconds.values())]
            for title, mean in named
        ),
    )
    flips = [
        [
            row.method,
            *map(literal, (row.scene, flip["view"], flip["query"])),
            flip["to"],
            f"{flip['seeds']} of {len(row.hits_by_seed)}",
        ]
        for row in rows
        for flip in row.flips
    ]
    parts = [accuracy, times]
    if flips:
        parts.append(
            markdown_table(["Flipped against sorted", "Scene", "View", "Query", "To", "Seeds"], flips)
        )
    elif {mean.spp for mean in means if mean.spp} > {"sorted"}:
        parts.append("No query flipped against sorted.\n")
    return "\n".join(parts)


def _cell(row: Row) -> str:
    low, high = min(row.hits_by_seed), max(row.hits_by_seed)
    seeds = f", seeds {low} to {high}" if low < high else ""
    return f"{round(row.hits, 1):g}/{row.queries} ({100 * row.hits / row.queries:.1f}%{seeds})"


def write_csv(path: Path, records: Mapping[str, Record]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = (cells(scene, trial) for scene, record in records.items() for trial in record.trials)
        csv.writer(file).writerows([COLUMNS, *rows])


def cells(scene: str, t: Trial) -> list[object]:
    found = t.found
    outcome = (int(found.hit), int(found.strict_hit), found.level, *found.peak, found.ties, t.iou)
    way = t.way if isinstance(t.way, str) else str(t.way).replace(" SPP", "")
    return [*map(formula_escaped, (scene, t.view, t.query, way)), t.seed, *outcome]
