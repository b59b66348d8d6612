"""The `extract` command."""

from pathlib import Path
from typing import Annotated

import typer

from langsplat_st.cli import console, options
from langsplat_st.support.errors import InputError

_PREVIEW_SIDE = 480


def extract(
    folder: options.SceneFolder,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE", help="The splat file to write the object to.")
    ],
    text: Annotated[
        str | None, typer.Argument(metavar="[TEXT]", help='What to cut out, such as "red mug".')
    ] = None,
    ids: Annotated[
        list[str] | None,
        typer.Option(
            "--id", metavar="N", help="In place of a text: things by their ids in `inventory`, as 3 or 3,7."
        ),
    ] = None,
    upright: Annotated[
        bool, typer.Option("--upright", help="Write the object standing on the origin, with -y up.")
    ] = False,
    second_look: Annotated[
        bool, typer.Option(help="Correct the object from several sides first, which takes some seconds.")
    ] = False,
    view: Annotated[
        str | None, typer.Option(metavar="NAME", help='The view in which "left" and "right" are meant.')
    ] = None,
    rest: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the rest of the scene to this splat file.")
    ] = None,
    preview: Annotated[
        bool, typer.Option("--preview", help="Also write a picture of it from three sides, as FILE.png.")
    ] = False,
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
    import torch

    from langsplat_st.editing.close_ups import from_all_sides
    from langsplat_st.formats.frames import stood_at_origin
    from langsplat_st.formats.splat_files import add_splats, require_savable
    from langsplat_st.geometry.boxes import UprightBox
    from langsplat_st.render.pictures import as_image
    from langsplat_st.scene import Scene
    from langsplat_st.support.safe_writes import WriteBatch, require_writable

    instance = instance.strip().lower()
    if instance != "all" and not (instance.isdecimal() and int(instance) >= 1):
        raise InputError(f"--instance must be `all` or a whole number from 1, not {instance!r}.")
    if (text is None) == (not ids):
        raise InputError("Give either a text or --id.")
    numbers = options.ids("--id", ",".join(ids)) if ids else []
    if ids and (instance, level, threshold, guess, view) != ("1", None, 0.5, False, None):
        raise InputError("--instance, --level, --threshold, --guess and --view have no meaning with --id.")
    if rest and rest.resolve() == output.resolve():
        raise InputError(f"{rest}: -o and --rest must be two files.")
    for path in filter(None, (output, rest)):
        require_savable(path, overwrite)
    if picture := output.with_suffix(".png") if preview else None:
        require_writable(picture, overwrite)

    scene = Scene.open(folder, device, embedder).frozen()
    result: dict[str, object] = {"file": None, "rest": None, "gaussians": 0}
    notes: list[str] = []
    if text is None:
        chosen = [scene.thing(number) for number in sorted(numbers)]
        result = {"found": True, "score": chosen[0].score} | result
    else:
        finding = scene.find(text, view)
        result = {"found": finding.found, "score": finding.score} | result
        result |= {key: note for key in ("understood", "reason") if (note := getattr(finding, key))}
        notes += filter(None, [finding.understood, finding.reason])
        chosen = finding.instances(level, threshold) if finding.found or guess else []
        if not chosen:
            sentence = f"Not found (score {finding.score:.2f}), so nothing was written."
            return console.show(
                result, " ".join([sentence, *notes, "--guess cuts out the best guess."]), as_json
            )
        if instance != "all":
            if int(instance) > len(chosen):
                raise InputError(f"--instance {instance}: the answer has only {len(chosen)}.")
            if len(chosen) > 1:
                notes.append(f"That is answer {instance} of {len(chosen)}; --instance all takes every one.")
            chosen = [chosen[int(instance) - 1]]

    result["ids"] = [each.id for each in chosen if each.id]
    if text is not None:
        result["confirmed"] = all(scene.confirms(each, text) for each in chosen)
        if not result["confirmed"]:
            notes.append("That is not a sure match, so check it.")
    if second_look:
        chosen = list(map(scene.second_look, chosen))
    thing, others = scene.split(chosen)
    if upright:
        box = UprightBox.around(thing.means, scene.up)
        thing = stood_at_origin(thing, box.axes, box.centre - box.axes[2] * box.size[2] / 2)
    with WriteBatch(overwrite) as batch:
        add_splats(batch, {output: thing} | ({rest: others} if rest else {}))
        if picture:
            sides = from_all_sides(
                scene.renderer.with_splats(thing), torch.tensor(thing.up), _PREVIEW_SIDE, 3
            )
            with batch.file(picture) as partial:
                as_image(sides).save(partial)
            notes.insert(0, f"{picture} shows it from three sides.")
            result["preview"] = str(picture)
    sentence = f"Wrote {len(thing):,} Gaussians to {output}"
    if rest:
        sentence += f", and the other {len(others):,} to {rest}"
    result |= {"file": str(output), "rest": rest and str(rest), "gaussians": len(thing)}
    console.show(result, " ".join([f"{sentence}.", *notes]), as_json)
