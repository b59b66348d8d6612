"""`build`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from langsplat_st.cli import console, options


def build(
    source: Annotated[
        Path, typer.Argument(metavar="CAPTURE", help="A folder with images/ and a COLMAP model.")
    ],
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="SCENE", help="The scene folder to write.")
    ],
    splats: Annotated[Path, typer.Option(metavar="FILE", help="Splats trained on the capture, as a PLY.")],
    preset: Annotated[str, typer.Option(metavar="NAME", help="A preset's name, or a TOML file.")] = "default",
    hold_out: Annotated[
        Path | None, typer.Option(metavar="LABELS", help="Do not use the views labelled here.")
    ] = None,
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
    """Put a language field on the splats of a capture. Run it again to resume."""
    from langsplat_st import devices
    from langsplat_st.build.pipeline import Source, build_scene
    from langsplat_st.build.settings import load_settings
    from langsplat_st.formats.capture import read_capture
    from langsplat_st.formats.labels import labelled_views
    from langsplat_st.formats.splat_files import load_splats

    start = time.perf_counter()
    settings = load_settings(
        preset, views={"count": views}, segmenter={"model": segmenter}, embedder={"model": embedder}
    )
    capture = read_capture(source)
    held_out = labelled_views(hold_out, capture.cameras) if hold_out else set()
    pictures = {name: photo.load for name, photo in capture.photos.items()}
    inputs = Source(source.resolve().name, load_splats(splats), capture.cameras, pictures, held_out)
    with console.progress_bars() as progress:
        built = build_scene(inputs, output, settings, devices.resolve(device), progress)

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
