"""From a data set's photos to its table: trains and builds each scene, and evaluates them together."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from langsplat_st.building.request import BuildRequest, carry_out
from langsplat_st.evaluation.manifests import Manifest
from langsplat_st.evaluation.results import Results
from langsplat_st.evaluation.run import EvaluationSettings
from langsplat_st.evaluation.scenes import evaluate_scenes
from langsplat_st.support.jobs import JobRunner
from langsplat_st.support.markdown import literal, markdown_table
from langsplat_st.support.progress import Progress
from langsplat_st.support.run_folders import dated_folder
from langsplat_st.support.safe_writes import write_file

log = logging.getLogger(__name__)


def reproduce(
    manifest: Manifest,
    data: Path,
    output: Path,
    *,
    preset: str,
    changes: Sequence[str],
    steps: int | None,
    hold_out: bool,
    overwrite: bool,
    settings: EvaluationSettings,
    device: torch.device,
    runner: JobRunner,
    progress: Progress,
) -> tuple[Results, str]:
    """Builds and evaluates every scene. Returns the results, and their table followed by the published figures.

    An interrupted run resumes at every step. Trained splats are kept outside the scenes, so all presets share them.
    """
    folders, variant = [], Path(preset).stem + ("-held-out" if hold_out else "")
    for scene in manifest.scenes:
        capture = manifest.capture(data, scene)
        request = BuildRequest(
            source=capture,
            output=output / variant / scene,
            preset=preset,
            changes=changes,
            hold_out=manifest.labels(data, scene) if hold_out else None,
            steps=steps,
            reuse_features=False,
            overwrite=overwrite,
            training_folder=output / "splats" / scene,
        )
        if (capture / "splats.ply").is_file():
            request = replace(request, splats=capture / "splats.ply", steps=None)
            log.info("Using %s as it is, whichever views it was trained on.", request.splats)
        log.info("Building %s.", scene)
        carry_out(request, device, runner, progress)
        folders.append(request.output)

    labels = manifest.labels(data, next(iter(manifest.scenes))).parent
    with dated_folder(output) as folder:
        results = evaluate_scenes(folders, labels, settings, folder, None, device, runner, progress)
    if not manifest.published:
        return results, results.table
    columns = [*manifest.scenes, "mean"]
    rows = (
        [
            literal(p.method),
            *(str(p.accuracy.get(c, "-")) for c in columns),
            str(p.miou or "-"),
            literal(p.source),
        ]
        for p in manifest.published
    )
    header = ["Published, not measured here", *map(literal, columns), "mIoU", "Source"]
    table = f"{results.table}\n{markdown_table(header, rows)}"
    write_file(folder / "table.md", table)
    return results, table
