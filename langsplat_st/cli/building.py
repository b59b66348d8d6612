"""`build`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from langsplat_st.cli import console, options
from langsplat_st.errors import InputError


def build(
    source: options.Capture,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="SCENE", help="The scene folder to write.")
    ],
    splats: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Its splats. Without them, they are trained.")
    ] = None,
    preset: Annotated[str, typer.Option(metavar="NAME", help="A preset's name, or a TOML file.")] = "default",
    hold_out: options.HoldOut = None,
    steps: options.Steps = None,
    views: Annotated[int | None, typer.Option(min=1, help="How many photos to segment.")] = None,
    segmenter: Annotated[
        str | None, typer.Option(metavar="MODEL", help="SAM: a Hugging Face name or a path.")
    ] = None,
    embedder: Annotated[
        str | None, typer.Option(metavar="MODEL", help="An open_clip model, likewise.")
    ] = None,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Make a scene that can be asked questions. Run it again to resume."""
    from langsplat_st import devices
    from langsplat_st.build import sources
    from langsplat_st.build.pipeline import build_scene
    from langsplat_st.build.settings import load_settings
    from langsplat_st.training.schedule import default_schedule

    start, where = time.perf_counter(), devices.resolve(device)
    if splats and steps:
        raise InputError("--steps is for training, and with --splats nothing is trained.")
    settings = load_settings(
        preset, views={"count": views}, segmenter={"model": segmenter}, embedder={"model": embedder}
    )
    with console.progress_bars() as progress:
        if splats:
            prepare = sources.with_splats(source, splats, hold_out)
        else:
            prepare = sources.from_photos(
                source, hold_out, output, default_schedule(where, steps=steps), where, progress
            )
        built = build_scene(prepare, output, settings, where, progress)

    seconds, segments = time.perf_counter() - start, len(built.field.table)
    console.show(
        {
            "scene": str(output),
            "gaussians": len(built.splats),
            "segments": segments,
            "views": built.origin.views,
            "seconds": seconds,
        },
        f"Built {output} in {seconds:.0f} s: {segments} segments from {len(built.origin.views)} views, "
        f"on {len(built.splats):,} Gaussians.",
        as_json,
    )
