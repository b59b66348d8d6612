"""`ls.export`."""

import json
import logging
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from langsplat_st.exporting.models import facts_of, labelled, models_of, units_of
from langsplat_st.formats import ply
from langsplat_st.formats.gltf.writing import write_nodes
from langsplat_st.scene import Scene
from langsplat_st.support.errors import InputError, about
from langsplat_st.support.progress import Progress
from langsplat_st.support.progress_bars import progress_bars
from langsplat_st.support.safe_writes import WriteBatch, require_writable

log = logging.getLogger(__name__)

SUFFIXES = (".xlsx", ".ply", ".glb", ".usdz")


def files_for(path: Path, overwrite: bool) -> list[Path]:
    """The files that an export to `path` writes. Raises InputError if it cannot."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: a scene is exported as {', '.join(SUFFIXES)}.")
    paths = [path, *([path.with_suffix(".things.json")] if path.suffix.lower() == ".ply" else [])]
    for each in paths:
        require_writable(each, overwrite)
    return paths


def export(
    scene: Scene, path: str | PathLike[str], *, overwrite: bool = False, progress: Progress | bool = False
) -> list[Path]:
    """Writes a scene, as edited, with its things. The file's extension says how.

    Args:
        scene: The scene.
        path: A .xlsx lists the things by room. A .ply gives each Gaussian a `thing_id`, and NAME.things.json beside it
            has the names. A .glb or a .usdz has a model of each thing and surface, upright and in metres.
        overwrite: Whether to replace files that are already there.
        progress: True draws progress bars. A function is called with (stage, share done, detail) instead.

    Returns:
        The files that were written.

    Raises:
        InputError: If the format is unknown, or a file cannot be written or may not be replaced.
        SetupError: For a .usdz, if the `usd` extra is not installed.
    """
    path, *beside = paths = files_for(Path(path), overwrite)
    suffix, scene = path.suffix.lower(), scene.frozen()
    if suffix in (".glb", ".usdz") and not scene.scale:
        log.warning(
            "The scale is unknown, so %s has the source file's units, not metres. `edit` can set it.",
            path.name,
        )
    with WriteBatch(overwrite) as batch, progress_bars(progress) as report:
        with batch.file(path) as partial:
            if suffix == ".xlsx":
                from langsplat_st.exporting.workbook import write_workbook

                write_workbook(scene, partial, report)
            elif suffix == ".usdz":
                from langsplat_st.exporting.usd import write_usdz

                write_usdz(models_of(scene), units_of(scene), partial)
            elif suffix == ".glb":
                with about(path):
                    _write_glb(scene, partial)
            else:
                splats, labels = labelled(scene)
                ply.write(replace(splats, extras=splats.extras | {"thing_id": labels.int().numpy()}), partial)
        for names in beside:
            batch.write(names, json.dumps(_names(scene), indent=1, ensure_ascii=False))
    return paths


def _write_glb(scene: Scene, path: Path) -> None:
    nodes = [
        (
            m.splats,
            {"name": m.name, "translation": m.foot.tolist(), "extras": facts_of(m.thing) if m.thing else {}},
        )
        for m in models_of(scene)
    ]
    write_nodes(nodes, path, {"units": units_of(scene)})


def _names(scene: Scene) -> dict[str, object]:
    things = map(scene.thing, np.setdiff1d(scene.labels(), [0]))
    return {
        "metres_per_unit": scene.scale,
        "scale_is_estimate": scene.scale_is_estimate,
        "up": scene.up.tolist(),
        "things": [{"name": thing.name} | facts_of(thing) for thing in things],
    }
