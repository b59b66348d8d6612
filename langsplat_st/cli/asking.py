"""The `query` command."""

from pathlib import Path
from typing import Annotated

import typer

from langsplat_st.cli import console, options
from langsplat_st.render.spp import parse_spp


def query(
    folder: options.SceneFolder,
    text: Annotated[
        str | None, typer.Argument(metavar="[TEXT]", help='What to look for, such as "red mug".')
    ] = None,
    image: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Look for the thing in this closely cropped picture instead."),
    ] = None,
    view: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The view to answer in. By default, the one that shows the match best."
        ),
    ] = None,
    spp: options.Spp = None,
    resolve: options.Resolve = False,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="PNG", help="Save the heatmap.")
    ] = None,
    seed: options.Seed = 0,
    embedder: options.TextModel = None,
    overwrite: options.Overwrite = False,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Find an object in a scene from a text description."""
    from langsplat_st.scene import Scene
    from langsplat_st.support.safe_writes import require_writable, writing

    samples = parse_spp(spp, resolve)
    if output:
        options.require_suffix(output, ".png")
        require_writable(output, overwrite)
    scene = Scene.open(folder, device, embedder)
    answer = scene.query(text, view, samples, seed, image=image, resolve=resolve)
    where = answer.view
    if output:
        from langsplat_st.render import pictures

        with writing(output, overwrite) as partial:
            color = scene.color(where.camera, samples, seed, resolve=resolve)
            heat = answer.finding.contrast(where.heatmap)
            pictures.answer_over(color, heat, where.ring, answer.found).save(partial)
    # The JSON names each instance's room, and finding the rooms takes longer than the query.
    console.show(answer.as_json() if as_json else {}, answer.summary(), as_json)
