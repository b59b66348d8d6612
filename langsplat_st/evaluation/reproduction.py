"""From a data set's photos to its table: trains and builds each scene, and evaluates them together."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from langsplat_st import devices
from langsplat_st.build.request import Request, build
from langsplat_st.cluster import Cluster
from langsplat_st.evaluation.logged import Logged, evaluate_scenes
from langsplat_st.evaluation.manifests import Manifest
from langsplat_st.evaluation.run import Options
from langsplat_st.formats.atomic import unused_folder, write_file
from langsplat_st.markdown import literal, markdown_table
from langsplat_st.progress import Progress

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    preset: str
    changes: Sequence[str]
    steps: int | None
    hold_out: bool
    options: Options


def reproduce(
    manifest: Manifest,
    data: Path,
    output: Path,
    plan: Plan,
    device: str,
    progress: Progress,
    cluster: Cluster | None = None,
) -> Logged:
    """Every step resumes. Splats are kept apart from the scenes, so that all presets share them."""
    where, folders = devices.resolve(device), []
    variant = Path(plan.preset).stem + ("-held-out" if plan.hold_out else "")
    for scene in manifest.scenes:
        capture, folder = manifest.capture(data, scene), output / variant / scene
        held_out = manifest.labels(data, scene) if plan.hold_out else None
        asked = Request(
            capture, folder, None, plan.preset, plan.changes, held_out, plan.steps, reuse_features=False
        )
        if (capture / "splats.ply").is_file():
            asked = replace(asked, splats=capture / "splats.ply", steps=None)
            log.info("Using %s as it is, whichever views it was trained on.", asked.splats)
        log.info("Building %s.", scene)
        build(replace(asked, training_folder=output / "splats" / scene, cluster=cluster), where, progress)
        folders.append(folder)

    labels = manifest.labels(data, next(iter(manifest.scenes))).parent
    logged = evaluate_scenes(
        folders, labels, plan.options, unused_folder(output), device, None, progress, cluster
    )
    if not manifest.published:
        return logged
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
    table = f"{logged.table}\n{markdown_table(header, rows)}"
    write_file(logged.folder / "table.md", table)
    return replace(logged, table=table)
