"""The `inventory` command."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from langsplat_st.cli import console, options
from langsplat_st.cli.editing import scale_facts, scale_sentence


def inventory(
    folder: options.SceneFolder,
    output: Annotated[
        Path,
        typer.Option(
            "-o", "--output", metavar="DIR", help="The folder for the table, thumbnails and floor plan."
        ),
    ],
    classes: Annotated[
        str | None,
        typer.Option(metavar="A,B,C", help="Search for these kinds of thing, and list only them."),
    ] = None,
    embedder: options.TextModel = None,
    overwrite: options.Overwrite = False,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """List every thing in a scene once, with its name, place and size."""
    from langsplat_st.exporting import inventory as inventory_files
    from langsplat_st.scene import Scene
    from langsplat_st.support.progress_bars import progress_bars

    inventory_files.require_free(output, overwrite)
    scene = Scene.open(folder, device, embedder).frozen()
    things = scene.inventory(None if classes is None else filter(str.strip, classes.split(",")))
    with progress_bars(True) as progress:
        inventory_files.write_inventory(scene, things, output, progress, overwrite)
    kinds = ", ".join(f"{name} ({count})" for name, count in Counter(t.name for t in things).most_common(10))
    doubts = sum(thing.doubtful for thing in things)
    console.show(
        {"folder": str(output), "things": [thing.as_json() for thing in things]}
        | {"rooms": [room.name for room in scene.rooms]}
        | scale_facts(scene),
        f"Listed {len(things)} things in {output}."
        + (f" The commonest: {kinds}." if things else "")
        + (f" Marked as doubtful, at the end: {doubts}." if doubts else "")
        + f" {scale_sentence(scene)}",
        as_json,
    )
