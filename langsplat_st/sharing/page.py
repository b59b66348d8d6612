"""Writes the page: the viewer's code, the packed splats, and the things that can be looked up."""

import base64
import html
import json
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
import torch
from torch import Tensor

from langsplat_st.exporting.thumbnails import thumbnail
from langsplat_st.fields import SegmentField
from langsplat_st.render.pictures import data_url
from langsplat_st.scene import Scene
from langsplat_st.sharing.packing import packed
from langsplat_st.support.errors import InputError
from langsplat_st.support.progress import Progress
from langsplat_st.support.safe_writes import write_file
from langsplat_st.support.texts import readable
from langsplat_st.things.thing import Thing
from langsplat_st.views.paths import distance_to_subject
from langsplat_st.views.poses import Pose

MAX_GAUSSIANS, MAX_QUERIES = 16_000_000, 200  # a browser's longest string holds about that many Gaussians
_BYTES_PER_GAUSSIAN, _THUMBNAIL_SIDE, _THUMBNAIL_BYTES = 30, 96, 4000
_SCRIPTS = ("orbit.js", "steering.js", "shaders.js", "resolving.js", "renderer.js", "headset.js", "viewer.js")


def static(name: str) -> str:
    return (resources.files("langsplat_st.sharing") / "static" / name).read_text(encoding="utf-8")


def write_page(
    scene: Scene,
    answers: Mapping[str, Sequence[Thing]],
    path: Path,
    title: str,
    progress: Progress,
    overwrite: bool = False,
) -> int:
    """`answers` are offered beside the inventory, by their text. Returns the number of things."""
    if len(scene.splats) > MAX_GAUSSIANS:
        raise InputError(
            f"The scene has {len(scene.splats):,} Gaussians, and a page holds {MAX_GAUSSIANS:,}."
        )
    progress("Listing things", 0, "")
    things = scene.inventory() if isinstance(scene.field, SegmentField) else []
    progress("Listing things", 1, "")
    groups: list[Sequence[Thing]] = [*answers.values(), *([thing] for thing in things)]
    labels = _labels(len(scene.splats), groups)
    names: list[dict[str, Any]] = [{"name": text} for text in answers]
    names += [{"name": thing.name, "id": thing.id, "room": thing.room} for thing in things]
    entries = [name | _entry(group, labels) for name, group in zip(names, groups, strict=True)]
    home = scene.cameras[scene.first_view]
    data = {
        "splats": packed(scene.staged(), labels[scene.state.stage.staged_rows()]),
        "walls": walls_of(scene),
        "up": scene.up.tolist(),
        "metres": scene.scale,
        "near": scene.renderer.near_plane,
        "home": Pose.of(home, distance_to_subject(scene.renderer, home)).model_dump(),
        "entries": entries,
    }
    # Thumbnails get whatever room is left, the surest things first.
    room = _BYTES_PER_GAUSSIAN * len(scene.splats) - len(_filled(data, title).encode())
    for done, (entry, thing) in enumerate(zip(entries[len(answers) :], things, strict=True), 1):
        if room > _THUMBNAIL_BYTES:
            picture = data_url(thumbnail(scene, thing, _THUMBNAIL_SIDE), 70)
            if (room := room - len(picture) - len(',"thumbnail":""')) > 0:
                entry["thumbnail"] = picture
        progress("Drawing thumbnails", done / len(things), "")
    write_file(path, _filled(data, title), overwrite)
    return len(things)


def walls_of(scene: Scene) -> list[dict[str, Any]]:
    """For steering.js: each storey's map of walls. `axes` give a point's column, its row, and its height in storeys."""
    return [
        {
            "corner": (cells.points_at(np.full(2, -0.5))).tolist(),
            "axes": (cells.axes / torch.tensor([[cells.pitch], [cells.pitch], [storey.height]])).tolist(),
            "width": cells.width,
            "bits": base64.b64encode(np.packbits(storey.walls).tobytes()).decode(),
        }
        for storey in scene.storeys
        for cells in [storey.map]
    ]


def _labels(count: int, groups: Sequence[Sequence[Thing]]) -> Tensor:
    """[N]: a number for each Gaussian, which is the same for two of them only if they are in the same groups."""
    labels, used = torch.zeros(count, dtype=torch.long), 1
    for group in filter(None, groups):
        rows = torch.cat([instance.gaussians for instance in group])
        kinds, places = labels[rows].unique(return_inverse=True)
        labels[rows], used = used + places, used + len(kinds)
    kinds, labels = labels.unique(return_inverse=True)
    if len(kinds) >= 2**16:
        raise InputError("The queries overlap in too many ways for one page. Give fewer.")
    return labels


def _entry(group: Sequence[Thing], labels: Tensor) -> dict[str, Any]:
    if not group:
        return {"count": 0, "labels": []}
    own = labels[torch.cat([instance.gaussians for instance in group])].unique()
    pose = Pose.facing(group[0].camera, group[0].points)
    return {"count": len(group), "labels": own.tolist(), "pose": pose.model_dump()}


def _filled(data: dict[str, Any], title: str) -> str:
    return Template(static("viewer.html")).substitute(
        title=html.escape(readable(title)),
        style=static("viewer.css"),
        data=json.dumps(data, separators=(",", ":")).replace(
            "<", "\\u003c"
        ),  # so that no text can end the element
        script="\n".join(map(static, _SCRIPTS)),
    )
