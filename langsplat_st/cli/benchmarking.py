"""`bench`."""

from pathlib import Path
from typing import Annotated

import typer

from langsplat_st.cli import console, options
from langsplat_st.errors import InputError

_MOST_CHANNELS = 65_536


def bench(
    source: Annotated[
        Path | None,
        typer.Argument(metavar="[SOURCE]", help="A splat file or a scene. By default, a made one."),
    ] = None,
    view: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default, the one that sees the most.")
    ] = None,
    size: Annotated[int, typer.Option(min=16, max=8192, help="The longer side, in pixels.")] = 988,
    spp: Annotated[str, typer.Option(metavar="LIST", help="The methods.")] = "sorted,1,2,4,8,16",
    channels: Annotated[str, typer.Option(metavar="LIST", help="The widths of the picture.")] = "3,32,768",
    sweeps: Annotated[
        str, typer.Option(metavar="LIST", help="What to vary.")
    ] = "channels,backward,resolution,gaussians,threads",
    seconds: Annotated[float, typer.Option(min=0, max=60, help="To spend on each time.")] = 0.5,
    output: options.RunFolder = None,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Time sorted beside stochastic rendering. On a GPU that has nvcc, gsplat is timed too."""
    from langsplat_st import devices
    from langsplat_st.bench import made, report, tables
    from langsplat_st.bench import sweeps as timing
    from langsplat_st.formats.atomic import require_writable
    from langsplat_st.subjects import Subject

    widths, chosen = (list(dict.fromkeys(options.words(text.lower()))) for text in (channels, sweeps))
    if not all(word.isdecimal() and 1 <= int(word) <= _MOST_CHANNELS for word in widths):
        raise InputError(f"--channels must be whole numbers from 1 to {_MOST_CHANNELS}, not {channels!r}.")
    if not set(chosen) <= set(timing.SWEEPS):
        raise InputError(f"--sweeps must be some of {', '.join(timing.SWEEPS)}, not {sweeps!r}.")
    if view and not source:
        raise InputError("--view names a camera of a scene or a splat file, so give one.")
    plan = timing.Plan(options.parse_spps(spp), [int(word) for word in widths], chosen, seconds)
    where, folder = devices.resolve(device), options.run_folder(output)
    require_writable(folder / "results.json")

    if source:
        subject = Subject.open(source, device)
        splats, camera = subject.renderer.splats, subject.cameras[subject.view(view)]
    else:
        splats, camera = made.boulders(), made.CAMERA
    with console.progress_bars() as progress:
        rows = timing.run(splats, camera.scaled_to(size), where, plan, progress)
    log = report.write(rows, source.name if source else "made", where, folder)
    console.show(
        log | {"folder": str(folder)}, f"{tables.markdown(rows)}\nThe plots are in {folder}", as_json
    )
