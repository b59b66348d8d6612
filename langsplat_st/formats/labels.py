"""Label folders in the LERF-OVS layout: a JSON file for each labelled view."""

from collections.abc import Collection
from pathlib import Path, PurePosixPath

from pydantic import BaseModel

from langsplat_st.errors import InputError
from langsplat_st.formats.json_files import read_json, validated
from langsplat_st.formats.photo_folders import view_name


class _Info(BaseModel):
    name: str


class _LabelFile(BaseModel):
    info: _Info


def read_labels(folder: Path | None) -> dict[Path, str]:
    """Each label file, with the name of the view that it is for. No folder has none."""
    if folder is None:
        return {}
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder of labels.")
    files = sorted(p for p in folder.iterdir() if p.suffix.lower() == ".json" and not p.name.startswith("."))
    if not files:
        raise InputError(
            f"{folder}: no label files (*.json) here. Give one scene's folder, such as label/teatime."
        )
    return {path: view_name(validated(_LabelFile, read_json(path), path).info.name) for path in files}


def labelled_views(labels: dict[Path, str], views: Collection[str]) -> set[str]:
    """Which of a capture's views have labels. A label that fits no view is an error."""
    return {_view_of(path, name, views) for path, name in labels.items()}


def _view_of(path: Path, name: str, views: Collection[str]) -> str:
    matches = (
        [name] if name in views else [v for v in views if PurePosixPath(v).name == PurePosixPath(name).name]
    )
    if len(matches) != 1:
        raise InputError(
            f"{path}: it labels {name!r}, and the capture has {len(matches) or 'no'} views of that name."
        )
    return matches[0]
