"""The `export` command."""

from pathlib import Path
from typing import Annotated

import typer

from langsplat_st.cli import console, options
from langsplat_st.cli.editing import scale_facts, scale_sentence


def export(
    folder: options.SceneFolder,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE", help="A .xlsx, .ply, .glb or .usdz file.")
    ],
    embedder: options.TextModel = None,
    overwrite: options.Overwrite = False,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Write the edited scene with its things: as a spreadsheet, labelled splats, or a model of each thing."""
    from langsplat_st.exporting import api
    from langsplat_st.scene import Scene

    api.files_for(output, overwrite)
    scene = Scene.open(folder, device, embedder).frozen()
    files, count = api.export(scene, output, overwrite=overwrite, progress=True), len(scene.inventory())
    console.show(
        {"file": str(output), "files": list(map(str, files)), "things": count} | scale_facts(scene),
        f"Wrote {' and '.join(map(str, files))}, with {count} things. {scale_sentence(scene)}",
        as_json,
    )
