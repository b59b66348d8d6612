"""`query` and `render`."""

import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from langsplat_st.cli import console, options


class Show(StrEnum):
    color = "color"
    depth = "depth"
    features = "features"


def query(
    folder: options.SceneFolder,
    text: options.Text,
    view: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default, the one that shows it best.")
    ] = None,
    spp: options.Spp = "sorted",
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="PNG", help="Save the heatmap.")
    ] = None,
    seed: options.Seed = 0,
    embedder: options.TextModel = None,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Find something in a scene."""
    from langsplat_st import pictures
    from langsplat_st.formats.atomic import replacing
    from langsplat_st.scene import Scene

    samples = options.parse_spp(spp)
    if output:
        options.require_suffix(output, ".png")
    scene = Scene.open(folder, device, embedder)
    if output:
        options.spare_photos(output, scene.cameras)
    answer = scene.query(text, view, samples, seed)
    where = answer.view
    if output:
        with replacing(output) as partial:
            color = scene.color(where.camera, samples, seed)
            heat = scene.field.contrast(where.heatmap)
            pictures.answer_over(color, heat, where.heatmap_peak, answer.found).save(partial)
    console.show(answer.as_json(), answer.summary(), as_json)


def render(
    folder: options.SceneFolder,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE", help="A .png, or a .npy of the values.")
    ],
    view: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default, the one that sees the most.")
    ] = None,
    spp: options.Spp = "sorted",
    show: Annotated[
        Show, typer.Option(help="In a PNG, features are shown through the scene's PCA.")
    ] = Show.color,
    level: Annotated[int, typer.Option(min=1, max=3, help="Of features: 1 subpart, 2 part, 3 whole.")] = 2,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Draw a view's colour, depth or language features."""
    import numpy as np

    from langsplat_st import pictures
    from langsplat_st.formats.atomic import replacing
    from langsplat_st.scene import Scene

    samples = options.parse_spp(spp)
    options.require_suffix(output, ".png", ".npy")
    as_picture = output.suffix.lower() == ".png"
    scene = Scene.open(folder, device)
    options.spare_photos(output, scene.cameras)
    name = scene.first_view if view is None else scene.find_view(view)
    camera, method = scene.cameras[name], scene.renderer.describe(samples)

    start = time.perf_counter()
    if show is Show.features:
        values = (scene.feature_colors if as_picture else scene.features)(camera, level, samples, seed).cpu()
    else:
        values = (scene.color if show is Show.color else scene.depth)(camera, samples, seed).cpu()
    seconds = time.perf_counter() - start

    with replacing(output) as partial, partial.open("wb") as file:
        if as_picture:
            pictures.as_image(pictures.depth_colors(values) if show is Show.depth else values).save(
                file, "PNG"
            )
        else:
            np.save(file, values.numpy())
    console.show(
        {
            "file": str(output),
            "view": name,
            "shape": list(values.shape),
            "seconds": seconds,
            "method": method,
        },
        f"Wrote {output}: view {name}, drawn in {1000 * seconds:.0f} ms ({method}).",
        as_json,
    )
