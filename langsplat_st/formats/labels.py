"""Label folders in the LERF-OVS layout: a JSON file for each labelled view."""

from collections.abc import Collection
from pathlib import Path, PurePosixPath

from pydantic import BaseModel

from langsplat_st.errors import InputError
from langsplat_st.formats.capture import view_name
from langsplat_st.formats.json_files import read_json, validated


class _Info(BaseModel):
    name: str


class _LabelFile(BaseModel):
    info: _Info


def labelled_views(folder: Path, views: Collection[str]) -> set[str]:
    """Which of a capture's views the folder has labels for. A label that fits no view is an error."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder of labels.")
    files = sorted(p for p in folder.iterdir() if p.suffix.lower() == ".json" and not p.name.startswith("."))
    if not files:
        raise InputError(
            f"{folder}: no label files (*.json) here. Give one scene's folder, such as label/teatime."
        )
    return {_view_of(path, views) for path in files}


def _view_of(path: Path, views: Collection[str]) -> str:
    name = view_name(validated(_LabelFile, read_json(path), path).info.name)
    matches = (
        [name] if name in views else [v for v in views if PurePosixPath(v).name == PurePosixPath(name).name]
    )
    if len(matches) != 1:
        raise InputError(
            f"{path}: it labels {name!r}, and the capture has {len(matches) or 'no'} views of that name."
        )
    return matches[0]
