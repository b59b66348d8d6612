"""Evaluates several scenes, each as one job."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import torch

from langsplat_st.capture.labels import Label, label_files
from langsplat_st.evaluation import figures, summary
from langsplat_st.evaluation.labelling import labels_for
from langsplat_st.evaluation.pooling import pools
from langsplat_st.evaluation.results import Results, write_log
from langsplat_st.evaluation.run import EvaluationSettings, Record, run_protocol
from langsplat_st.scene import Scene, storage
from langsplat_st.scene.names import distinct_names
from langsplat_st.support import hardware
from langsplat_st.support.errors import InputError
from langsplat_st.support.jobs import JobRunner, Worker
from langsplat_st.support.progress import Progress
from langsplat_st.support.safe_writes import write_file


class _SceneResult(NamedTuple):
    record: Record
    about: dict[str, Any]
    pictures: dict[str, bytes]  # PNG files, by name


def evaluate_scenes(
    scenes: Sequence[Scene | Path],
    labels: Path,
    settings: EvaluationSettings,
    output: Path | None,
    embedder: str | None,
    device: torch.device,
    runner: JobRunner,
    progress: Progress,
) -> Results:
    """Evaluates the scenes, logging to `output` if given. All labels are checked before any scene folder is loaded."""
    headers = [scene.header if isinstance(scene, Scene) else storage.read_header(scene) for scene in scenes]
    if label_files(labels) and len(sources := {header.origin.source for header in headers}) > 1:
        raise InputError(
            f"{labels}: these are one scene's labels, but the scenes were built from {' and '.join(sorted(sources))}. "
            "Give the folder above them."
        )
    names, checked = distinct_names(h.name for h in headers), [labels_for(h, labels) for h in headers]
    captures = _captures(headers, checked)
    started = datetime.now().astimezone().isoformat(timespec="seconds")

    def report(index: int, done: float) -> None:
        progress(f"Evaluating {names[index]}", done, "")

    jobs = (
        (i, (*_worker_inputs(scene, embedder), checked[i], settings, output is not None))
        for i, scene in enumerate(scenes)
    )
    records, about = dict.fromkeys(names, Record()), {key: dict[str, Any]() for key in names}
    for index, result in runner.run(_evaluate_scene, jobs, report):
        name = names[index]
        records[name], about[name] = result.record, result.about | {"capture": captures[index]}
        for file, png in result.pictures.items():
            assert output is not None
            write_file(output / "pictures" / f"{index + 1}-{figures.file_safe(name)}" / file, png)
        report(index, 1)

    rows = [row for name, record in records.items() for row in summary.rows_of(name, record)]
    means = [mean for pool in pools(about) for mean in summary.overall([r for r in rows if r.scene in pool])]
    results = Results(rows, means, about, settings, started, hardware.describe(device), output)
    if output:
        write_log(output, results, records)
    return results


def _captures(headers: Sequence[storage.Header], labels: Sequence[Sequence[Label]]) -> list[str]:
    """A name for what each scene shows. It is the same for those that are scored on the same label files."""
    files = [frozenset(label.path.resolve() for label in own) for own in labels]
    sources = {key: headers[files.index(key)].origin.source for key in files}
    names = dict(zip(sources, distinct_names(sources.values()), strict=True))
    return [names[key] for key in files]


def _worker_inputs(
    scene: Scene | Path, embedder: str | None
) -> tuple[storage.Contents, str | None, str, str]:
    """What a worker needs to open the scene: its contents, where its text model is, its depth mode and its name."""
    if isinstance(scene, Path):
        return storage.read(scene), embedder, "center", scene.resolve().name
    return scene.contents, embedder or scene.encoder.model.location, scene.renderer.depth_mode, scene.name


def _evaluate_scene(
    worker: Worker,
    contents: storage.Contents,
    embedder: str | None,
    depth: str,
    name: str,
    labels: Sequence[Label],
    settings: EvaluationSettings,
    with_pictures: bool,
) -> _SceneResult:
    scene = Scene(contents, worker.device, embedder, depth, name)
    pictures = figures.QueryPictures(scene, len(settings.renderings) + len(settings.functions))
    record = run_protocol(scene, labels, settings, pictures.add if with_pictures else None, worker.report)
    origin, labelled = scene.origin, set(record.coverage)
    about = {
        "field": scene.field.kind,
        "gaussians": len(scene.splats),
        **origin.model_dump(mode="json"),
        # Unknown for imported features. Splats that the user brought may also have been trained on labelled views.
        "labelled_views_used": bool(labelled & set(origin.views)) if origin.views else None,
        "labelled_views_held_out": labelled <= set(origin.held_out),
        "selection": summary.selection_of(record),
        "feature_coverage": record.coverage,
        "rendering": [scene.renderer.describe(*method) for method in settings.renderings],
        "hardware": hardware.describe(worker.device),
    }
    return _SceneResult(record, about, pictures.files)
