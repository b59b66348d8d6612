"""Writes a benchmark's folder: its numbers, its table and its plots."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from langsplat_st.bench import tables
from langsplat_st.bench.frames import STAGES
from langsplat_st.bench.sweeps import Row
from langsplat_st.support import hardware
from langsplat_st.support.run_folders import run_files


def write(rows: Sequence[Row], source: str, device: torch.device, folder: Path) -> dict[str, Any]:
    """Writes results.json, table.md and a plot for each sweep. Returns the contents of results.json."""
    log = {"source": source, "hardware": hardware.describe(device), "results": [asdict(row) for row in rows]}
    with run_files() as batch:
        batch.write(folder / "results.json", json.dumps(log, indent=1))
        batch.write(folder / "table.md", tables.markdown(rows) + "\n")
        for sweep in dict.fromkeys(row.sweep for row in rows):
            figure = Figure(figsize=(12, 4.5), layout="constrained")
            times, stages = figure.subplots(1, 2)
            _plot_times(times, [row for row in rows if row.sweep == sweep])
            _plot_stages(stages, [row for row in rows if row.sweep == sweep])
            figure.suptitle(tables.TITLES[sweep])
            with batch.file(folder / f"{sweep}.png") as partial:
                figure.savefig(partial, dpi=120)
    return log


def _plot_times(axes: Axes, rows: Sequence[Row]) -> None:
    """Each stochastic time has its PSNR beside it."""
    for method in dict.fromkeys(map(tables.method, rows)):
        line = [row for row in rows if tables.method(row) == method]
        style = "k^:" if line[0].renderer == "gsplat" else "ks--" if line[0].spp == "sorted" else "o-"
        axes.plot([tables.varied(row) for row in line], [row.ms for row in line], style, label=method)
        for i, row in enumerate(line):
            if row.psnr is not None:
                axes.annotate(f"{row.psnr:.0f} dB", (i, row.ms), (5, -9), textcoords="offset points", size=8)
    axes.set(yscale="log", ylabel="ms a frame", xmargin=0.1)
    axes.grid(alpha=0.3, which="both")
    axes.legend(fontsize=8)


def _plot_stages(axes: Axes, rows: Sequence[Row]) -> None:
    names, done = [f"{tables.varied(row)}, {tables.method(row)}" for row in rows], torch.zeros(len(rows))
    for stage in STAGES:
        shares = torch.tensor([100 * row.stages.get(stage, 0) / sum(row.stages.values()) for row in rows])
        axes.barh(range(len(rows)), shares.tolist(), left=done.tolist(), label=stage, tick_label=names)
        done += shares
    axes.set(xlabel="% of the frame", xlim=(0, 100))
    axes.tick_params(axis="y", labelsize=8)
    axes.invert_yaxis()
    axes.legend(fontsize=8, ncols=len(STAGES), loc="lower center", bbox_to_anchor=(0.5, 1))
