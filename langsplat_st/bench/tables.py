"""A benchmark as Markdown."""

from collections.abc import Sequence
from itertools import groupby

from langsplat_st.bench.frames import STAGES, Method
from langsplat_st.bench.sweeps import Row
from langsplat_st.support.markdown import markdown_table

TITLES = {
    "channels": "Forward, by channels",
    "backward": "Backward, by channels",
    "resolution": "Forward, by resolution",
    "gaussians": "Forward, by Gaussians",
    "threads": "Forward, by threads",
}


def varied(row: Row) -> str:
    """The value of the setting that the row's sweep varies."""
    settings = {
        "resolution": f"{row.width}x{row.height}",
        "gaussians": f"{row.gaussians:,}",
        "threads": str(row.threads),
    }
    return settings.get(row.sweep, str(row.channels))


def method(row: Row) -> str:
    return str(Method(row.spp if isinstance(row.spp, int) else None, row.renderer, row.resolve))


def markdown(rows: Sequence[Row]) -> str:
    parts = []
    for sweep, group in groupby(rows, lambda row: row.sweep):
        header = [TITLES[sweep], "Method", "ms", "dB against sorted", *STAGES]
        header += ["Floor: MB", "Mflop", "ms", "Times the floor"] if sweep == "channels" else []
        parts.append(markdown_table(header, map(_cells, group)))
    return "\n".join([*parts, *_crossovers(rows)])


def _cells(row: Row) -> list[str]:
    cells = [varied(row), method(row), f"{row.ms:.2f}", "" if row.psnr is None else f"{row.psnr:.1f}"]
    cells += [f"{row.stages[stage]:.2f}" if stage in row.stages else "" for stage in STAGES]
    if least := row.floor:
        cells += [
            f"{least.megabytes:.0f}",
            f"{least.megaflops:.0f}",
            f"{least.ms:.2f}",
            f"{row.ms / least.ms:.1f}",
        ]
    elif row.sweep == "channels":
        cells += [""] * 4
    return cells


def _crossovers(rows: Sequence[Row]) -> list[str]:
    lines = []
    for exact in (row for row in rows if row.sweep == "channels" and row.spp == "sorted"):
        sampled = {
            r.spp: r.ms
            for r in rows
            if r.sweep == "channels" and r.channels == exact.channels and r.spp != "sorted" and not r.resolve
        }
        if slower := [spp for spp, ms in sampled.items() if ms > exact.ms]:
            lines.append(
                f"At {exact.channels} channels, {method(exact)} is the faster from {min(slower)} SPP."
            )
        elif sampled:
            lead = f"sampling is faster than {method(exact)} at every SPP up to {max(sampled)}"
            lines.append(f"At {exact.channels} channels, {lead}.")
    return lines
