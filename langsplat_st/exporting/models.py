"""A scene as a model for each thing and surface: upright, in metres, and each with its origin at its foot."""

from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from langsplat_st.formats import frames
from langsplat_st.geometry import Splats
from langsplat_st.geometry.boxes import UprightBox
from langsplat_st.geometry.flats import flat_of
from langsplat_st.geometry.offsets import NO_OFFSET
from langsplat_st.scene import Scene
from langsplat_st.things.thing import Thing

REST = "everything else"
UP = torch.tensor([0, 1.0, 0])


class Model(NamedTuple):
    thing: Thing | None  # None for the Gaussians that are in no thing or surface
    splats: Splats  # relative to its foot
    foot: Tensor  # [3]
    box: UprightBox | None  # relative to its foot

    @property
    def name(self) -> str:
        return self.thing.name if self.thing else REST


def labelled(scene: Scene) -> tuple[Splats, Tensor]:
    """The staged splats, and the id of each one's thing or surface."""
    return scene.staged(), scene.labels()[scene.state.stage.staged_rows()]


def facts_of(thing: Thing) -> dict[str, Any]:
    support = thing.rests_on
    room = thing.room if thing.kind == "thing" else None
    return {"id": thing.id, "kind": thing.kind, "room": room, "rests_on": support.id if support else None}


def units_of(scene: Scene) -> str:
    return (
        "the source file's units"
        if not scene.scale
        else "estimated metres"
        if scene.scale_is_estimate
        else "metres"
    )


def models_of(scene: Scene) -> list[Model]:
    """In a frame with y up, and with the lowest floor at a height of 0."""
    splats, labels = labelled(scene)
    x, y, z = scene.up.tolist()
    matrix = frames.FROM_GLTF @ frames.standing((x, y, z))
    matrix[:3] *= scene.scale or 1
    splats = frames.transformed(replace(splats, offset=NO_OFFSET, comments=(), elements={}), matrix)
    ids, counts = labels.unique(return_counts=True)
    models = []
    for number, rows in zip(ids.tolist(), labels.argsort(stable=True).split(counts.tolist()), strict=True):
        own, thing = splats.picked(rows), scene.thing(number) if number else None
        box = _box(thing, own, matrix[:3, :3].float()) if thing else None
        foot = box.centre - UP * box.size[2] / 2 if box else torch.zeros(3)
        box = box._replace(centre=box.centre - foot) if box else None
        models.append(Model(thing, replace(own, means=own.means - foot), foot, box))
    floors = [
        m.foot[1] + m.box.size[2]
        for m in models
        if m.box and m.thing and (m.name, m.thing.kind) == ("floor", "surface")
    ]
    ground = min(floors or [model.foot[1] for model in models if model.thing], default=torch.tensor(0))
    return [model._replace(foot=model.foot - ground * UP) for model in models]


def _box(thing: Thing, own: Splats, linear: Tensor) -> UprightBox:
    """A surface's box is only as thick as its plane, whatever strays it has."""
    scale = linear[0].norm()
    box = UprightBox(linear @ thing.upright.centre, thing.axes @ linear.T / scale, scale * thing.size)
    if thing.kind != "surface" or not (flat := flat_of(own, torch.arange(len(own)))):
        return box
    axis, size = int((box.axes @ flat.normal).abs().argmax()), box.size.clone()
    size[axis] = min(float(size[axis]), 2 * flat.thickness)
    return UprightBox(box.centre - flat.heights(box.centre) * flat.normal, box.axes, size)
