"""The `info` and `convert` commands."""

from pathlib import Path
from typing import Annotated

import typer

from langsplat_st.cli import console, options
from langsplat_st.support.errors import InputError


def info(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A splat file, a capture folder or a scene.")],
    as_json: options.Json = False,
) -> None:
    """Describe a splat file, a capture or a scene."""
    from langsplat_st.cli.descriptions import as_text, describe

    facts = describe(path)
    console.show(facts, as_text(facts), as_json)


def convert(
    source: Annotated[Path, typer.Argument(metavar="IN", help="A splat file or a scene.")],
    output: Annotated[Path, typer.Argument(metavar="OUT", help="A .ply, .glb or .gltf.")],
    as_json: options.Json = False,
) -> None:
    """Write splats in another format."""
    from langsplat_st.formats.splat_files import load_splats, require_savable, save_splats
    from langsplat_st.scene import storage

    require_savable(output)
    if output.exists() and source.exists() and output.samefile(source):
        raise InputError(f"{output}: this is the input. Choose another name for the output.")
    splats = storage.read(source).splats if storage.is_scene(source) else load_splats(source)
    save_splats(splats, output)
    console.show(
        {"file": str(output), "gaussians": len(splats)},
        f"Wrote {len(splats):,} Gaussians to {output}.",
        as_json,
    )
