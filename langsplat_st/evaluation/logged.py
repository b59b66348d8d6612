"""An evaluation of some scenes, and the folder that logs it."""

import json
import platform
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import torch

from langsplat_st import devices, hardware
from langsplat_st.cluster import Cluster
from langsplat_st.errors import InputError
from langsplat_st.evaluation import figures, protocol, summary, tables
from langsplat_st.evaluation.labelling import labels_for
from langsplat_st.evaluation.run import Options, Record, evaluate
from langsplat_st.formats.atomic import require_writable, write_file
from langsplat_st.formats.labels import Label, label_files
from langsplat_st.markdown import literal
from langsplat_st.progress import Progress, silent
from langsplat_st.scene import Scene, distinct_names
from langsplat_st.scene_folder import Contents, read, read_origin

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
    cluster: Cluster | None = None,
) -> Logged:
    """Every label is checked first. Scenes are then opened one at a time, or each on a worker of the cluster."""
    named = distinct_names(folders)
    if label_files(labels) and len(sources := {read_origin(folder).source for folder in folders}) > 1:
        raise InputError(
            f"{labels}: these are one scene's labels, but the scenes were built from {' and '.join(sorted(sources))}. "
            "Give the folder above them."
        )
    checked = {name: labels_for(folder, labels) for name, folder in named.items()}
    started, where = datetime.now().astimezone(), devices.resolve(device)
    require_writable(output / "results.json")

    def report(name: str, done: float) -> None:
        progress(f"Evaluating {name}", done, "")

    jobs = ((name, (read(folder), embedder, checked[name], options)) for name, folder in named.items())
    finished = (
        cluster.run(_evaluated, jobs)
        if cluster
        else ((name, _evaluated(where, *job, report=partial(report, name))) for name, job in jobs)
    )
    outcomes = {}
    for name, outcome in finished:
        place = output / "pictures" / f"{list(named).index(name) + 1}-{figures.file_safe(name)}"
        for file, png in outcome.pictures.items():
            write_file(place / file, png)
        outcomes[name] = outcome._replace(pictures={})
        report(name, 1)
    records, scenes = {n: outcomes[n].record for n in named}, {n: outcomes[n].about for n in named}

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
        "hardware": hardware.describe(where),
    }
    used = [literal(name) for name, about in scenes.items() if about["labelled_views_used"]]
    table = tables.markdown(rows, means)
    table += (
        f"\nLabelled views were used to build: {', '.join(used)}.\n"
        if used
        else "\nNo field is known to be built from a labelled view.\n"
    )

    write_file(output / "results.json", json.dumps(log, indent=1))
    write_file(output / "table.md", table)
    tables.write_csv(output / "queries.csv", records)
    figures.plot_accuracy_against_time(means, output / "accuracy_against_time.png")
    return Logged(output, log, table)


class _Outcome(NamedTuple):
    record: Record
    about: dict[str, Any]
    pictures: dict[str, bytes]  # PNG files, by name


def _evaluated(
    device: torch.device,
    contents: Contents,
    embedder: str | None,
    labels: Sequence[Label],
    options: Options,
    report: Callable[[float], None] = lambda done: None,
) -> _Outcome:
    scene = Scene(contents, device, embedder)
    pictures = figures.QueryPictures(scene, len(options.spps))
    record = evaluate(scene, labels, options, pictures.add, report)
    return _Outcome(
        record, _described(scene, record, options) | {"hardware": hardware.describe(device)}, pictures.files
    )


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
