"""Finds the labels that belong to a scene."""

from pathlib import Path

from langsplat_st.capture.capture import find_poses
from langsplat_st.capture.labels import Label, label_files, read_labels
from langsplat_st.fields.queries import cleaned
from langsplat_st.scene.storage import Header, is_scene
from langsplat_st.support.errors import InputError


def labels_for(scene: Header, folder: Path) -> list[Label]:
    """Reads a scene's labels and checks them against its cameras. `folder` is its label folder, or the parent."""
    name, source, cameras = scene.name, scene.origin.source, scene.cameras
    if not label_files(folder):
        own = [folder / candidate for candidate in (source, name) if (folder / candidate).is_dir()]
        if not own:
            raise InputError(f"{folder}: it has no labels, and no folder named {source} or {name}.")
        folder = own[0]
    elif folder.resolve().name not in (source, name):
        # Frames are numbered alike in every capture, so another scene's labels would match with no error.
        beside = folder.resolve().parent / source
        if beside.is_dir() and not find_poses(beside) and not is_scene(beside) and label_files(beside):
            raise InputError(f"{folder}: {name} was built from {beside.name}, whose labels are in {beside}.")
    labels, seen = read_labels(folder), set()
    for label in labels:
        view = label.view_among(cameras)
        camera = cameras[view]
        if view in seen:
            raise InputError(f"{label.path}: another file here also labels {view}, so it would count twice.")
        seen.add(view)
        if not camera.has_shape_of(label.width, label.height):
            raise InputError(
                f"{label.path}: it is {label.width}x{label.height}, but view {view} is "
                f"{camera.width}x{camera.height}, which is another aspect ratio."
            )
        for text in label.queries:
            try:
                cleaned(text)
            except InputError as error:
                raise InputError(f"{label.path}: {error}") from error
    if not any(label.queries for label in labels):
        raise InputError(f"{folder}: its labels have no objects.")
    return [label for label in labels if label.queries]
