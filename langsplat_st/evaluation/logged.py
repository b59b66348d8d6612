"""An evaluation of some scenes, and the folder that logs it."""

import json
import os
import platform
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import partial
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

import cpuinfo
import torch

from langsplat_st import devices
from langsplat_st.errors import InputError
from langsplat_st.evaluation import figures, protocol, summary, tables
from langsplat_st.evaluation.run import Options, Record, evaluate, labels_for
from langsplat_st.formats.atomic import require_writable
from langsplat_st.formats.labels import label_files
from langsplat_st.progress import Progress, silent
from langsplat_st.scene import Scene, distinct_names
from langsplat_st.scene_folder import read_origin

_PACKAGES = (
    "langsplat-st",
    "torch",
    "numpy",
    "gsplat",
    "open-clip-torch",
    "transformers",
    "segment-anything",
)


@dataclass(frozen=True)
class Logged:
    folder: Path
    log: dict[str, Any]  # results.json
    table: str  # table.md


def evaluate_scenes(
    folders: Sequence[Path],
    labels: Path,
    options: Options,
    output: Path,
    device: str,
    embedder: str | None = None,
    progress: Progress = silent,
) -> Logged:
    """Scenes are opened one at a time, so that only one is in memory; first to check every label, then to run."""
    named = distinct_names(folders)
    if label_files(labels) and len(sources := {read_origin(folder).source for folder in folders}) > 1:
        raise InputError(
            f"{labels}: these are one scene's labels, but the scenes were built from {' and '.join(sorted(sources))}. "
            "Give the folder above them."
        )
    checked = {
        name: labels_for(Scene.open(folder, "cpu"), folder.resolve().name, labels)
        for name, folder in named.items()
    }
    started = datetime.now().astimezone()
    require_writable(output / "results.json")

    def report(name: str, done: float) -> None:
        progress(f"Evaluating {name}", done, "")

    records, scenes = {}, {}
    for i, (name, folder) in enumerate(named.items()):
        scene = Scene.open(folder, device, embedder)
        where = output / "pictures" / f"{i + 1}-{figures.file_safe(name)}"
        witness = figures.QueryPictures(scene, where, len(options.spps)).add
        records[name] = evaluate(scene, checked[name], options, witness, partial(report, name))
        scenes[name] = _described(scene, records[name], options)

    rows = [row for name, record in records.items() for row in summary.rows_of(name, record)]
    means = summary.overall(rows)
    settings = {
        "spp": [spp or "sorted" for spp in options.spps],
        "seeds": options.seeds,
        "blend_first": options.blend_first,
    }
    log = {
        "results": [asdict(row) for row in rows],
        "overall": [asdict(mean) for mean in means],
        "started": started.isoformat(timespec="seconds"),
        "settings": settings | {"window": protocol.WINDOW, "threshold": protocol.THRESHOLD},
        "scenes": scenes,
        "versions": {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES},
        "hardware": _machine(devices.resolve(device)),
    }
    used = [tables.literal(name) for name, about in scenes.items() if about["labelled_views_used"]]
    table = tables.markdown(rows, means)
    table += (
        f"\nLabelled views were used to build: {', '.join(used)}.\n"
        if used
        else "\nNo field is known to be built from a labelled view.\n"
    )

    (output / "results.json").write_text(json.dumps(log, indent=1), encoding="utf-8")
    (output / "table.md").write_text(table, encoding="utf-8")
    tables.write_csv(output / "queries.csv", records)
    figures.plot_accuracy_against_time(means, output / "accuracy_against_time.png")
    return Logged(output, log, table)


def unused_folder(parent: Path) -> Path:
    """Named by the time, so that a run never overwrites another."""
    stamp = f"{datetime.now():%Y-%m-%d_%H%M%S}"
    candidates = (parent / (f"{stamp}-{n}" if n > 1 else stamp) for n in count(1))
    return next(folder for folder in candidates if not folder.exists())


def _described(scene: Scene, record: Record, options: Options) -> dict[str, Any]:
    origin, labelled = scene.origin, set(record.coverage)
    return {
        "field": scene.field.kind,
        "gaussians": len(scene.splats),
        **origin.model_dump(mode="json"),
        # Unknown for ready features. Splats that came ready may also have been trained on labelled views.
        "labelled_views_used": bool(labelled & set(origin.views)) if origin.views else None,
        "labelled_views_held_out": labelled <= set(origin.held_out),
        "feature_coverage": record.coverage,
        "rendering": [scene.renderer.describe(spp) for spp in options.spps],
    }


def _machine(device: torch.device) -> dict[str, Any]:
    return {
        "system": platform.platform(),
        "processor": cpuinfo.get_cpu_info().get("brand_raw", platform.machine()),
        "cores": os.cpu_count(),
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
    }
