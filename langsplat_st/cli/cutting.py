"""The `extract` command."""

from pathlib import Path
from typing import Annotated

import typer

from langsplat_st.cli import console, options
from langsplat_st.support.errors import InputError


def extract(
    folder: options.SceneFolder,
    text: options.Text,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE", help="The splat file to write the object to.")
    ],
    rest: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the rest of the scene to this splat file.")
    ] = None,
    instance: Annotated[
        str,
        typer.Option(metavar="N|all", help="Which match to extract, as `query` ranks them, or all of them."),
    ] = "1",
    level: Annotated[
        int | None,
        typer.Option(
            min=1, max=3, help="Granularity: 1 subpart, 2 part, 3 whole. By default, the best match."
        ),
    ] = None,
    threshold: Annotated[
        float,
        typer.Option(min=0.05, max=0.95, help="Selection threshold. A lower value includes more Gaussians."),
    ] = 0.5,
    guess: Annotated[
        bool, typer.Option("--guess", help="If the object is not found, extract the best guess.")
    ] = False,
    embedder: options.TextModel = None,
    overwrite: options.Overwrite = False,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Cut an object out of a scene. With --rest, every Gaussian goes to exactly one of the two files."""
    from langsplat_st.formats.splat_files import require_savable, save_together
    from langsplat_st.scene import Scene

    instance = instance.strip().lower()
    if instance != "all" and not (instance.isdecimal() and int(instance) >= 1):
        raise InputError(f"--instance must be `all` or a whole number from 1, not {instance!r}.")
    if rest and rest.resolve() == output.resolve():
        raise InputError(f"{rest}: -o and --rest must be two files.")
    for path in filter(None, (output, rest)):
        require_savable(path, overwrite)

    scene = Scene.open(folder, device, embedder)
    finding = scene.find(text)
    instances = finding.instances(level, threshold) if finding.found or guess else []
    result: dict[str, object] = {
        "found": finding.found,
        "score": finding.score,
        "file": None,
        "rest": None,
        "gaussians": 0,
    }
    if not instances:
        advice = finding.reason or "--guess cuts out the best guess."
        sentence = f"Not found (score {finding.score:.2f}), so nothing was written. {advice}"
        return console.show(result, sentence, as_json)
    if instance != "all" and int(instance) > len(instances):
        raise InputError(f"--instance {instance}: the answer has only {len(instances)}.")

    thing, others = scene.split(instances if instance == "all" else [instances[int(instance) - 1]])
    save_together({output: thing} | ({rest: others} if rest else {}))
    sentence = f"Wrote {len(thing):,} Gaussians to {output}"
    if rest:
        sentence += f", and the other {len(others):,} to {rest}"
    if instance != "all" and len(instances) > 1:
        sentence += f". That is answer {instance} of {len(instances)}; --instance all takes every one"
    result |= {"file": str(output), "rest": rest and str(rest), "gaussians": len(thing)}
    console.show(result, sentence + ".", as_json)
