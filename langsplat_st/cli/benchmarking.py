"""`bench`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from langsplat_st.cli import console, options
from langsplat_st.errors import InputError

if TYPE_CHECKING:
    from langsplat_st.geometry import Camera, Splats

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
    """Time sorted beside stochastic rendering. On a GPU, sorted is gsplat."""
    from langsplat_st import devices
    from langsplat_st.bench import report, tables
    from langsplat_st.bench import sweeps as timing
    from langsplat_st.formats.atomic import require_writable

    widths, chosen = (list(dict.fromkeys(options.words(text.lower()))) for text in (channels, sweeps))
    if not all(word.isdecimal() and 1 <= int(word) <= _MOST_CHANNELS for word in widths):
        raise InputError(f"--channels must be whole numbers from 1 to {_MOST_CHANNELS}, not {channels!r}.")
    if not set(chosen) <= set(timing.SWEEPS):
        raise InputError(f"--sweeps must be some of {', '.join(timing.SWEEPS)}, not {sweeps!r}.")
    plan = timing.Plan(options.parse_spps(spp), [int(word) for word in widths], chosen, seconds)
    where, folder = devices.resolve(device), options.run_folder(output)
    require_writable(folder / "results.json")

    splats, camera = _subject(source, view)
    factor = size / max(camera.width, camera.height)
    camera = camera.resized(*(max(1, round(factor * side)) for side in (camera.width, camera.height)))
    with console.progress_bars() as progress:
        rows = timing.run(splats, camera, where, plan, progress)
    log = report.write(rows, source.name if source else "made", where, folder)
    console.show(
        log | {"folder": str(folder)}, f"{tables.markdown(rows)}\nThe plots are in {folder}", as_json
    )


def _subject(source: Path | None, view: str | None) -> "tuple[Splats, Camera]":
    import torch

    from langsplat_st import scene_folder
    from langsplat_st.bench import made
    from langsplat_st.formats.splat_files import load_splats
    from langsplat_st.planning.plan import plan_views
    from langsplat_st.renderer import Renderer
    from langsplat_st.scene import Scene

    if source and scene_folder.is_scene(source):
        scene = Scene.open(source)
        return scene.splats, scene.cameras[scene.find_view(view or scene.first_view)]
    if view:
        raise InputError("--view names a camera of a scene, and a splat file has none.")
    if source is None:
        return made.boulders(), made.CAMERA
    splats = load_splats(source)
    return splats, plan_views(Renderer(splats, torch.device("cpu")), str(source), 1, 1).cameras["view_01"]
