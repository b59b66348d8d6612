"""The `render` command."""

import time
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from langsplat_st.cli import console, options
from langsplat_st.render.spp import parse_spp
from langsplat_st.support.errors import InputError
from langsplat_st.support.progress_bars import progress_bars

if TYPE_CHECKING:
    from langsplat_st.cli.drawable import Drawable
    from langsplat_st.geometry import Camera

_VOLUME_SPP = "64"
_VALUES_PER_PIXEL = 8


class Show(StrEnum):
    color = "color"
    depth = "depth"
    features = "features"


def render(
    source: Annotated[Path, typer.Argument(metavar="SCENE", help="A scene, or a splat file.")],
    output: Annotated[
        Path,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE",
            help="A .png image, a .npy of raw values, or an .mp4, .webm or .gif video.",
        ),
    ],
    view: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The view to render. By default, the one that shows the most."),
    ] = None,
    spp: Annotated[
        str | None,
        typer.Option(
            metavar="N|sorted", help="Samples per pixel. By default sorted, or 64 for --depth volume."
        ),
    ] = None,
    resolve: options.Resolve = False,
    depth: options.Depth = options.DepthMode.center,
    show: Annotated[
        Show,
        typer.Option(help="What to render. In an image, features are reduced to RGB by the scene's PCA."),
    ] = Show.color,
    level: Annotated[
        int, typer.Option(min=1, max=3, help="The feature level: 1 subpart, 2 part, 3 whole.")
    ] = 2,
    size: Annotated[
        int | None,
        typer.Option(min=1, max=32_768, help="The longer side, in pixels. By default, the view's own size."),
    ] = None,
    path: Annotated[
        str | None,
        typer.Option(
            metavar="NAME,NAME,...",
            help="The views that a video passes through. By default, the camera orbits.",
        ),
    ] = None,
    degrees: Annotated[
        float, typer.Option(min=0, max=360, help="The angle that an orbit sweeps. 360 is a full turn.")
    ] = 30,
    frames: Annotated[
        int, typer.Option(min=2, max=36_000, help="The number of video frames, at 30 per second.")
    ] = 90,
    up: options.Up = None,
    seed: options.Seed = 0,
    spz_frame: options.SpzFrame = None,
    lod: options.Lod = None,
    overwrite: options.Overwrite = False,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Draw a view's colour, depth or language features, or a video along a path."""
    import torch
    from PIL import Image
    from torch import Tensor

    from langsplat_st.cli.drawable import Drawable
    from langsplat_st.raster import checks
    from langsplat_st.render import pictures, videos
    from langsplat_st.support import devices
    from langsplat_st.support.npy import write_npy
    from langsplat_st.support.safe_writes import require_writable, writing

    samples = parse_spp(spp or (_VOLUME_SPP if depth is options.DepthMode.volume else None), resolve)
    checks.resolvable(resolve, samples, depth.value)
    options.require_suffix(output, ".png", ".npy", *videos.SUFFIXES)
    require_writable(output, overwrite)
    suffix = output.suffix.lower()
    if path and suffix not in videos.SUFFIXES:
        raise InputError(
            f"{output}: --path makes a video, so the output must end in {' or '.join(videos.SUFFIXES)}."
        )
    drawable = Drawable.open(source, devices.resolve(device), depth.value, up, spz_frame, lod)
    if show is Show.features and drawable.scene is None:
        raise InputError(
            f"{source}: a splat file has no features. `langsplat-st build` makes a scene that has."
        )
    stops = [drawable.view(name.strip()) for name in path.split(",")] if path else [drawable.view(view)]
    cameras = [drawable.cameras[name].scaled_to(size) if size else drawable.cameras[name] for name in stops]

    for camera in cameras:  # a picture also has its alphas, and several copies on the way to a file
        checks.fits_in_memory((camera.height, camera.width, _VALUES_PER_PIXEL), torch.device("cpu"))

    def values(camera: "Camera") -> Tensor:
        if drawable.scene and show is Show.features:
            draw = drawable.scene.features if suffix == ".npy" else drawable.scene.feature_colors
            return draw(camera, level, samples, seed, resolve=resolve).cpu()
        return (drawable.renderer.color if show is Show.color else drawable.renderer.depth)(
            camera, samples, seed, resolve=resolve
        ).cpu()

    def picture(drawn: Tensor) -> Image.Image:
        return pictures.as_image(pictures.depth_colors(drawn) if show is Show.depth else drawn)

    start = time.perf_counter()
    if suffix in videos.SUFFIXES:
        videos.write_video(
            (picture(values(c)) for c in _along(drawable, cameras, degrees, frames)), output, 30, overwrite
        )
        shape, seconds = [frames, cameras[0].height, cameras[0].width, 3], time.perf_counter() - start
    else:
        drawn = values(cameras[0])
        shape, seconds = list(drawn.shape), time.perf_counter() - start
        if suffix == ".npy":
            write_npy(output, drawn.numpy(), overwrite)
        else:
            with writing(output, overwrite) as partial:
                picture(drawn).save(partial, "PNG")
    method = drawable.renderer.describe(samples, resolve)
    console.show(
        {"file": str(output), "view": stops[0], "shape": shape, "seconds": seconds, "method": method},
        f"Wrote {output}: view {stops[0]}, drawn in {1000 * seconds:,.0f} ms ({method}).",
        as_json,
    )


def _along(drawable: "Drawable", stops: "list[Camera]", degrees: float, frames: int) -> "Iterator[Camera]":
    from langsplat_st.views import paths

    if len(stops) > 1:
        cameras = paths.through(stops, frames)
    else:
        cameras = paths.orbit(
            stops[0], paths.distance_to_subject(drawable.renderer, stops[0]), drawable.up, degrees, frames
        )
    with progress_bars() as progress:
        for i, camera in enumerate(cameras):
            progress("Rendering", i / frames, "")
            yield camera
        progress("Rendering", 1, "")
