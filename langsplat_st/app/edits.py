"""The server's half of the editing panel, and of every other control that saves an edit."""

import threading
from typing import Literal

from pydantic import Field

from langsplat_st.app.common import Reply, part, served
from langsplat_st.app.library import Library
from langsplat_st.app.selections import Selections
from langsplat_st.app.view_requests import SceneRequest, SelectionRequest
from langsplat_st.editing.edits import MAX_NAME_LENGTH
from langsplat_st.fields import SegmentField
from langsplat_st.scene import Scene
from langsplat_st.support.errors import InputError
from langsplat_st.things.thing import Thing

_MOST_EDITS = 2000  # of a scene. It keeps a visitor from filling the disk.


class _EditRequest(SelectionRequest):
    action: Literal["rename", "keep", "merge", "dismiss", "remove", "move", "height", "undo"]
    name: str = Field("", max_length=10 * MAX_NAME_LENGTH)
    other: int = 0  # the thing to merge into
    by: tuple[float, float, float] = (0, 0, 0)
    degrees: float = 0
    metres: float = 0
    key: str = Field("", max_length=64)  # of the edit to undo


def create(library: Library, selections: Selections) -> None:
    def log(request: SceneRequest) -> Reply:
        scene = library[request.scene].scene.frozen()
        why_not = (
            None if isinstance(scene.field, SegmentField) else "This scene's field has no things to edit."
        )
        return {
            "scene": request.scene,
            "version": str(hash(scene.edits)),
            "edits": [{"key": edit.key, "words": str(edit)} for edit in scene.edits],
            "why_not": library.why_read_only or why_not,
            "scale": scene.scale,
            "estimated": scene.scale_is_estimate,
        }

    def edit(request: _EditRequest) -> Reply:
        name = request.selection.scene
        entry = library[name]
        if library.why_read_only:
            raise InputError(library.why_read_only)
        try:
            with entry.scene.editing():
                thing = _made(entry.scene, selections, request)
        except InputError as error:  # visitors need not see the server's paths
            raise InputError(str(error).replace(str(entry.folder.absolute()), name)) from error
        return {"log": log(SceneRequest(scene=name, view="")), "thing": thing and thing.id}

    part("edits", [served(log), served(edit, threading.Semaphore(2))])


def _made(scene: Scene, selections: Selections, request: _EditRequest) -> Thing | None:
    """Makes the edit. Returns the thing to select afterwards."""
    if request.action == "undo":
        if not (wanted := [edit for edit in scene.edits if edit.key == request.key]):
            raise InputError("That edit has been undone already.")
        scene.undo(wanted[0])
        return None
    if len(scene.edits) >= _MOST_EDITS:
        raise InputError(f"The scene has {_MOST_EDITS:,} edits, which is the most that the app makes.")
    if request.action == "keep":
        instance, note = selections.mended(request.selection)
        if note:
            raise InputError(note)
        return scene.keep(instance, request.name or None)
    if not (chosen := selections.chosen(request.selection.model_copy(update={"edits": None}))):
        raise InputError("Find or click something first.")
    first = chosen[0]
    if request.action == "merge":
        return scene.merge([request.other, *chosen] if request.other else chosen)
    if request.action == "remove":
        scene.remove(chosen)
        return None
    if request.action == "height":
        scene.set_scale(request.metres / max(float(first.size[2]), 1e-30))
    for thing in chosen:
        if request.action == "rename":
            scene.rename(thing, request.name)
        elif request.action == "move":
            scene.move(thing, request.by, request.degrees)
        elif request.action == "dismiss":
            scene.dismiss(thing)
    return None if request.action == "dismiss" else first
