"""Label folders in the LERF-OVS layout: a JSON file for each labelled view."""

import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from pydantic import BaseModel, ConfigDict, Field

from langsplat_st.capture.photo_folders import view_name
from langsplat_st.support.errors import InputError
from langsplat_st.support.json_files import read_json, validated

Box = tuple[float, float, float, float]  # two opposite corners, in either order
Polygon = list[tuple[float, float]]


@dataclass
class Truth:
    """The ground truth of one query in one view: all the objects labelled with exactly that text."""

    boxes: list[Box] = field(default_factory=list)
    polygons: list[Polygon] = field(default_factory=list)


@dataclass(frozen=True)
class Label:
    path: Path
    name: str  # the name of the labelled view
    width: int
    height: int
    queries: dict[str, Truth]

    def view_among(self, views: Collection[str]) -> str:
        """Returns the one name in `views` that this label refers to.

        Views are matched by name and never by index, because a missing frame would shift every later label.
        """
        stem = PurePosixPath(self.name).name
        matches = [self.name] if self.name in views else [v for v in views if PurePosixPath(v).name == stem]
        if len(matches) != 1:
            raise InputError(
                f"{self.path}: it labels {self.name!r}, and there are {len(matches) or 'no'} views of that name."
            )
        return matches[0]


class _Info(BaseModel):
    name: str
    width: int = Field(ge=1, le=16_384)
    height: int = Field(ge=1, le=16_384)


class _Object(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    category: str
    bbox: Box
    segmentation: Polygon | None = None


class _LabelFile(BaseModel):
    info: _Info
    objects: list[_Object]


def label_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder of labels.")
    return sorted(p for p in folder.iterdir() if p.suffix.lower() == ".json" and not p.name.startswith("."))


def read_labels(folder: Path | None) -> list[Label]:
    """Reads one scene's label files. Returns an empty list if `folder` is None."""
    if folder is None:
        return []
    if not (files := label_files(folder)):
        raise InputError(
            f"{folder}: no label files (*.json) here. Give one scene's folder, such as label/teatime."
        )
    return [_read(path) for path in files]


def labelled_views(labels: Sequence[Label], views: Collection[str]) -> set[str]:
    return {label.view_among(views) for label in labels}


def _read(path: Path) -> Label:
    file = validated(_LabelFile, read_json(path), path)
    queries: dict[str, Truth] = {}
    spellings: dict[str, str] = {}  # texts that differ only in spacing or case are one query
    for thing in file.objects:
        text = " ".join(unicodedata.normalize("NFC", thing.category).split())
        truth = queries.setdefault(spellings.setdefault(text.casefold(), text), Truth())
        truth.boxes.append(thing.bbox)
        if thing.segmentation:
            truth.polygons.append(thing.segmentation)
    return Label(path, view_name(file.info.name), file.info.width, file.info.height, queries)
