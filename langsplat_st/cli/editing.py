"""The `edit` command."""

import math
from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated, Any

import typer

from langsplat_st.cli import console, options
from langsplat_st.support.errors import InputError

if TYPE_CHECKING:
    from langsplat_st.scene import Scene


def _several(metavar: str, words: str) -> Any:
    return typer.Option(metavar=metavar, help=words)


def edit(
    folder: options.SceneFolder,
    keep: Annotated[
        list[str] | None, _several("TEXT", "List what this text finds as a thing of that name.")
    ] = None,
    merge: Annotated[
        list[str] | None, _several("ID,ID", "Make one thing of these. It keeps the first id.")
    ] = None,
    rename: Annotated[
        list[str] | None, _several("ID=NAME", "Rename a thing, or a room, as ROOM=NAME.")
    ] = None,
    dismiss: Annotated[
        list[str] | None, _several("ID,ID", "Take these off the list: they are not things.")
    ] = None,
    scale: Annotated[str | None, _several("METRES", "How many metres one unit of the file is.")] = None,
    height: Annotated[
        str | None, _several("ID=METRES", "Set the scale from one thing's true height.")
    ] = None,
    move: Annotated[
        list[str] | None,
        _several("ID=X,Y,Z[,DEGREES]", "Shift a thing, in the file's units, and turn it anticlockwise."),
    ] = None,
    remove: Annotated[
        list[str] | None, _several("ID,ID", "Take things out of the scene, and fill the holes.")
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take the last edit back.")] = False,
    embedder: options.TextModel = None,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Correct or restage a scene. With no option, list the edits that have been made.

    Edits are made in the order of this list of options. If one of them fails, none is saved.
    """
    from langsplat_st.scene import Scene

    if scale is not None and height is not None:
        raise InputError("Give either --scale or --height.")
    is_editing = any(
        [keep, merge, rename, dismiss, move, remove, undo, scale is not None, height is not None]
    )
    scene, sentences = Scene.open(folder, device, embedder), []
    with scene.editing() if is_editing else nullcontext():
        before = scene.edits
        if undo:
            sentences.append(f"Undone: {scene.undo()}.")
        for text in keep or ():
            if not (finding := scene.find(text)).found:
                raise InputError(
                    f"--keep: {text!r} was not found (score {finding.score:.2f}), so nothing was saved."
                )
            sentences.append(f"Kept {text!r} as #{scene.keep(finding.instances()[0], text).id}.")
        for text in merge or ():
            scene.merge(options.ids("--merge", text))
        for which, name in (_halves("--rename", text, "7=armchair") for text in rename or ()):
            scene.rename(int(which) if which.isdecimal() else which, name)
        for number in options.ids("--dismiss", ",".join(dismiss)) if dismiss else ():
            scene.dismiss(number)
        if scale is not None:
            scene.set_scale(*_numbers("--scale", scale, 1, 1))
        if height is not None:
            number, (metres,) = _for_thing("--height", height, "7=0.85", 1, 1)
            scene.set_scale(metres / max(float(scene.thing(number).size[2]), 1e-30))
        for number, values in (_for_thing("--move", text, "3=0.5,0,0", 3, 4) for text in move or ()):
            scene.move(number, values[:3], *values[3:])
        if remove:
            scene.remove(options.ids("--remove", ",".join(remove)))
        edits = scene.edits
    sentences += [f"Saved: {edit}." for edit in edits if edit not in before]
    if not is_editing:
        sentences = [f"{n}. {edit}" for n, edit in enumerate(edits, 1)] or ["This scene has no edits."]
    if not is_editing or scale is not None or height is not None:
        sentences.append(scale_sentence(scene))
    result = {
        "edits": [
            {
                "action": e.action,
                "ids": [piece.id for piece in e.things],
                "name": e.name or None,
                "words": str(e),
            }
            for e in edits
        ]
    }
    console.show(result | scale_facts(scene) if as_json else result, "\n".join(sentences), as_json)


def scale_facts(scene: "Scene") -> dict[str, Any]:
    return {"scale": scene.scale, "scale_is_estimate": scene.scale_is_estimate}


def scale_sentence(scene: "Scene") -> str:
    if scene.scale and not scene.scale_is_estimate:
        return f"One unit is {scene.scale:.4g} m."
    known = (
        f"One unit is about {scene.scale:.2g} m, which is an estimate."
        if scene.scale
        else "The scale is unknown."
    )
    return f"{known} `edit --height ID=METRES` sets it."


def _halves(flag: str, text: str, example: str) -> tuple[str, str]:
    which, sign, value = text.partition("=")
    if not sign:
        raise InputError(f"{flag} is written like {example}, not {text!r}.")
    return which.strip().removeprefix("#"), value


def _for_thing(flag: str, text: str, example: str, least: int, most: int) -> tuple[int, list[float]]:
    which, values = _halves(flag, text, example)
    if not which.isdecimal():
        raise InputError(f"{flag} is written like {example}, not {text!r}.")
    return int(which), _numbers(flag, values, least, most)


def _numbers(flag: str, text: str, least: int, most: int) -> list[float]:
    try:
        plain = text.replace("\N{MINUS SIGN}", "-").strip("()[] ").removesuffix("m" if most == 1 else "°")
        numbers = [float(word) for word in options.words(plain)]
    except ValueError:
        numbers = []
    if not least <= len(numbers) <= most or not all(map(math.isfinite, numbers)):
        wanted = "one number" if most == 1 else f"{least} or {most} numbers"
        raise InputError(f"{flag} takes {wanted}, with a point for decimals; not {text!r}.")
    return numbers
