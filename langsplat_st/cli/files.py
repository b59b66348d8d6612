"""The `info` and `convert` commands."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from langsplat_st.cli import console, options
from langsplat_st.support.errors import InputError


def info(
    path: Annotated[
        Path | None, typer.Argument(metavar="[PATH]", help="A splat file, a capture folder or a scene.")
    ] = None,
    device: Annotated[
        str | None,
        typer.Option(
            help="In place of a path: cuda or cuda:N. It tries that GPU against the CPU, and prints a report."
        ),
    ] = None,
    spz_frame: options.SpzFrame = None,
    lod: options.Lod = None,
    as_json: options.Json = False,
) -> None:
    """Describe a splat file, a capture or a scene, or check a GPU."""
    if (path is None) == (device is None):
        raise InputError("Give either a path, or --device cuda.")
    if path is None:
        from langsplat_st.cli.device_report import as_markdown, report

        facts = report(str(device))
        console.show(facts, as_markdown(facts), as_json)
        raise typer.Exit(1 if facts["problem"] else 0)
    from langsplat_st.cli.descriptions import as_text, describe

    facts = describe(path, spz_frame, lod)
    console.show(facts, as_text(facts), as_json)


def convert(
    source: Annotated[Path, typer.Argument(metavar="IN", help="A splat file or a scene.")],
    output: Annotated[Path, typer.Argument(metavar="OUT", help="A .ply, .spz, .glb or .gltf.")],
    up: Annotated[
        str | None,
        typer.Option(
            metavar="AXIS", help="For glTF: the axis to stand on end, such as +z. A scene knows its own."
        ),
    ] = None,
    overwrite: options.Overwrite = False,
    spz_frame: Annotated[
        str | None,
        typer.Option(
            metavar="AXES",
            help="Where the axes point in an SPZ that is read or written. By default RUB; splat-transform uses RDF.",
        ),
    ] = None,
    lod: options.Lod = None,
    as_json: options.Json = False,
) -> None:
    """Write splats in another format."""
    from langsplat_st.formats.splat_files import is_spz, load_splats, require_savable, save_splats
    from langsplat_st.scene import storage
    from langsplat_st.views.up import parse_up

    require_savable(output, overwrite)
    if up and output.suffix.lower() in (".ply", ".spz"):
        raise InputError(
            "--up is for glTF, which stands things upright. Other formats keep their coordinates."
        )
    if spz_frame is not None and not (is_spz(source) or is_spz(output)):
        raise InputError("--spz-frame is only for an SPZ file.")
    direction = tuple(parse_up(up).direction.tolist()) if up else None
    if storage.is_scene(source):
        splats = storage.read(source).splats_with_up
    else:
        splats = load_splats(source, spz_frame=spz_frame if is_spz(source) else None, lod=lod)
    splats = replace(splats, up=direction or splats.up)
    save_splats(splats, output, spz_frame=spz_frame if is_spz(output) else None, overwrite=overwrite)
    console.show(
        {"file": str(output), "gaussians": len(splats)},
        f"Wrote {len(splats):,} Gaussians to {output}.",
        as_json,
    )
