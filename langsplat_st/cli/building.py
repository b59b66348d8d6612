"""The `build` command."""

import time
from pathlib import Path
from typing import Annotated

import typer

from langsplat_st.cli import console, options


def build(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="SOURCE",
            help="A splat file, a capture, a folder of photos, a video or a LangSplat model.",
        ),
    ],
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="SCENE", help="The scene folder to write.")
    ],
    splats: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Splats already trained on SOURCE. By default, new ones are trained."
        ),
    ] = None,
    preset: options.Preset = "default",
    set: options.Changes = None,
    hold_out: options.HoldOut = None,
    steps: options.Steps = None,
    views: Annotated[
        int | None,
        typer.Option(
            min=1, max=10_000, help="How many views to segment. By default, enough to cover the scene."
        ),
    ] = None,
    up: options.Up = None,
    region: Annotated[
        str | None,
        typer.Option(
            metavar="X,Y,Z,X,Y,Z", help="Plan a splat file's views for the box with these two corners alone."
        ),
    ] = None,
    cameras: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="Views for a splat file: a cameras.json, a transforms.json or a COLMAP model.",
        ),
    ] = None,
    segmenter: Annotated[
        str | None, typer.Option(metavar="NAME", help="The SAM model: a Hugging Face name or a path.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The open_clip model: a Hugging Face name or a path.")
    ] = None,
    features: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Ready features, as an [N,D] or [3,N,D] .npy. Texts need their --model."
        ),
    ] = None,
    autoencoder: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A LangSplat model's best_ckpt.pth.")
    ] = None,
    reuse_features: Annotated[
        bool, typer.Option(help="Use the capture's language_features/, if it has one.")
    ] = True,
    ray: options.Ray = None,
    spz_frame: options.SpzFrame = None,
    lod: options.Lod = None,
    overwrite: options.Overwrite = False,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Build a scene that can be queried with text. Run it again to resume."""
    from langsplat_st.building import api

    start = time.perf_counter()
    built = api.build(
        source,
        output,
        splats=splats,
        preset=preset,
        set=set or (),
        hold_out=hold_out,
        steps=steps,
        views=views,
        up=up,
        region=region,
        cameras=cameras,
        segmenter=segmenter,
        model=model,
        features=features,
        autoencoder=autoencoder,
        reuse_features=reuse_features,
        spz_frame=spz_frame,
        lod=lod,
        overwrite=overwrite,
        ray=ray,
        device=device,
    )
    seconds, field, count = time.perf_counter() - start, built.field, len(built.splats)
    means = f"through {reader.name}" if (reader := built.origin.embedder) else "with a vector or a click"
    console.show(
        {
            "scene": str(output),
            "gaussians": count,
            "field": field.kind,
            "views": built.origin.views,
            "up": built.origin.up,
            "coverage": built.origin.coverage,
            "seconds": seconds,
        },
        f"Built {output} in {seconds:.0f} s: {count:,} Gaussians, to be asked {means}.",
        as_json,
    )
