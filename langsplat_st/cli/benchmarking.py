"""The `bench` command."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from langsplat_st.cli import console, options
from langsplat_st.render.spp import parse_spps
from langsplat_st.support.errors import InputError
from langsplat_st.support.progress_bars import progress_bars

_MOST_CHANNELS = 65_536


def bench(
    source: Annotated[
        Path | None,
        typer.Argument(metavar="[SOURCE]", help="A splat file or a scene. By default, a synthetic scene."),
    ] = None,
    view: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The view to render. By default, the one that shows the most."),
    ] = None,
    size: Annotated[int, typer.Option(min=16, max=8192, help="The image's longer side, in pixels.")] = 988,
    spp: Annotated[
        str,
        typer.Option(metavar="LIST", help="The methods to time: sorted, or numbers of samples per pixel."),
    ] = "sorted,1,2,4,8,16",
    resolve: options.ResolvedToo = False,
    channels: Annotated[
        str, typer.Option(metavar="LIST", help="The numbers of channels per pixel to time.")
    ] = "3,32,768",
    sweeps: Annotated[
        str, typer.Option(metavar="LIST", help="The sweeps to run. Each varies one factor.")
    ] = "channels,backward,resolution,gaussians,threads",
    seconds: Annotated[
        float, typer.Option(min=0, max=60, help="Seconds to spend on each measurement.")
    ] = 0.5,
    output: options.RunFolder = None,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Time sorted and stochastic rendering. With a GPU and nvcc, gsplat is timed too."""
    from langsplat_st.bench import report, synthetic, tables
    from langsplat_st.bench import sweeps as timing
    from langsplat_st.cli.drawable import Drawable
    from langsplat_st.support import devices
    from langsplat_st.support.run_folders import run_folder

    widths, chosen = (list(dict.fromkeys(options.words(text.lower()))) for text in (channels, sweeps))
    if not all(word.isdecimal() and 1 <= int(word) <= _MOST_CHANNELS for word in widths):
        raise InputError(f"--channels must be whole numbers from 1 to {_MOST_CHANNELS}, not {channels!r}.")
    if not set(chosen) <= set(timing.SWEEPS):
        raise InputError(f"--sweeps must be some of {', '.join(timing.SWEEPS)}, not {sweeps!r}.")
    if view and not source:
        raise InputError("--view names a camera of a scene or a splat file, so give one.")
    settings = timing.BenchSettings(parse_spps(spp), [int(word) for word in widths], chosen, seconds, resolve)
    where = devices.resolve(device)

    with options.runs_folder(output) as parent, run_folder(parent) as folder:
        if source:
            drawable = Drawable.open(source, where)
            splats, camera = drawable.renderer.splats, drawable.cameras[drawable.view(view)]
            # Frames are timed with the default near plane, so a tiny scene is magnified to clear it.
            scale = 0.01 / drawable.renderer.near_plane
            camera = replace(
                camera, viewmat=camera.viewmat * camera.viewmat.new_tensor([[scale]] * 3 + [[1]])
            )
        else:
            splats, camera = synthetic.boulders(), synthetic.CAMERA
        with progress_bars() as progress:
            rows = timing.run(splats, camera.scaled_to(size), where, settings, progress)
        log = report.write(rows, source.name if source else "made", where, folder)
    console.show(
        log | {"folder": str(folder)}, f"{tables.markdown(rows)}\nThe plots are in {folder}", as_json
    )
