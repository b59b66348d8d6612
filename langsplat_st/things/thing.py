"""One object in 3D, as users get it: from a query, the inventory, a click or an id."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from langsplat_st.geometry.boxes import UprightBox, trimmed_corners
from langsplat_st.geometry.camera import Camera, looking
from langsplat_st.things.corrections import Corrections
from langsplat_st.things.rooms import Rooms
from langsplat_st.things.tree import KINDS, Tree
from langsplat_st.views.visibility import SceneVisibility

_DOUBTFUL = 0.5
_WIDTH, _HEIGHT, _DEGREES = 800, 600, 55


@dataclass(frozen=True, eq=False)
class Thing:
    """A thing, a part or a surface of a scene. Positions are in the coordinates of the source file.

    Attributes:
        id: From 1, and the same until the scene is rebuilt. It is 0 for what is not in the scene's tree, such as an
            answer from an imported field.
        name: The word that fits it best.
        kind: "thing", "surface" for a floor, wall or ceiling, or "part" for anything else: a part of a thing, a group
            of things, or a piece that is too doubtful to list.
        score: From 0 to 1. In an answer, how sure the match is. Otherwise, how sure it is to be a thing of this name.
        gaussians: Its row indices in `Scene.splats`, in ascending order. Its parts and its hidden inside are included.
    """

    id: int
    name: str
    kind: str
    score: float
    gaussians: Tensor = field(repr=False)
    upright: UprightBox = field(repr=False)
    things: "Things" = field(repr=False)

    @property
    def doubtful(self) -> bool:
        """Whether its score is so low that a person should check it."""
        return self.score < _DOUBTFUL

    @property
    def parent(self) -> "Thing | None":
        """What it is a part of, or lies in."""
        return self.things.linked(self.id, "parents")

    @property
    def parts(self) -> "list[Thing]":
        """Whatever has it as its `parent`."""
        tree = self.things.tree
        return (
            [self.things[node] for node in (tree.parents == self.id).nonzero()[0]] if tree and self.id else []
        )

    @property
    def rests_on(self) -> "Thing | None":
        """The thing or surface that it stands or hangs on. Only the kind "thing" has one."""
        return self.things.linked(self.id, "rests_on")

    @property
    def room(self) -> str | None:
        """The name of the room that its centre is in."""
        return self.things.rooms.name_at(self.upright.centre) if self.things.rooms else None

    @property
    def center(self) -> Tensor:
        """The centre [3] of `box`."""
        return self.things.splats.in_file_coordinates(self.middle)

    @property
    def box(self) -> Tensor:
        """The lowest and the highest corner [2,3] of the axis-aligned bounding box, which leaves out floaters."""
        return self.things.splats.in_file_coordinates(self.corners)

    @property
    def size(self) -> Tensor:
        """The length, width and height [3] of an upright box that is turned to fit it, in the file's units."""
        return self.upright.size

    @property
    def axes(self) -> Tensor:
        """The directions [3,3] of that length, width and height, as rows."""
        return self.upright.axes

    @property
    def offset(self) -> tuple[float, float, float]:
        """The `offset` of the scene's splats. `camera` is relative to it, like every camera."""
        return self.things.splats.offset

    @cached_property
    def view(self) -> str:
        """The name of the scene's view that shows it best."""
        return self.things.views.get(self.id) or self.things.visibility.best_view(self.gaussians)

    @cached_property
    def camera(self) -> Camera:
        """A new camera that frames it."""
        # It goes on the best view's line of sight, which is known to be clear. It may move closer than that view but
        # never farther, where it could be behind a wall.
        centre, tangent = self.middle, math.tan(math.radians(_DEGREES / 2))
        away = self.things.cameras[self.view].position - centre
        fitting = (
            0.65
            * float(self.corners.diff(dim=0).norm())
            / math.tan(math.radians(_DEGREES / 2) * _HEIGHT / _WIDTH)
        )
        ratio = fitting / max(float(away.norm()), 1e-20)
        degrees = min(100.0, math.degrees(2 * math.atan(tangent * max(1, 0.7 * ratio))))
        return looking(
            centre + away * min(1.0, max(ratio, 0.2)), -away, self.axes[2], _WIDTH, _HEIGHT, degrees
        )

    @cached_property
    def corners(self) -> Tensor:
        """`box`, relative to `offset`."""
        return trimmed_corners(self.things.splats, self.gaussians)

    @property
    def points(self) -> Tensor:
        """The centres [P,3] of its Gaussians, where they now are, relative to `offset`."""
        return self.things.splats.means[self.gaussians]

    @property
    def middle(self) -> Tensor:
        """`center`, relative to `offset`."""
        return self.corners.mean(0)

    def with_gaussians(self, gaussians: Tensor) -> "Thing":
        """The same with exactly these Gaussians, and boxes to match. The scene's own thing is not changed."""
        return replace(self, gaussians=gaussians, upright=self.things.box_around(gaussians))

    def as_json(self) -> dict[str, Any]:
        """Its attributes as JSON-ready values. Other things are given by their ids, and `gaussians` as a count."""
        camera, viewmat, tree = self.camera, self.camera.viewmat.double(), self.things.tree
        viewmat[:3, 3] -= viewmat[:3, :3] @ viewmat.new_tensor(self.offset)
        return {
            **{
                name: getattr(self, name)
                for name in ("id", "name", "kind", "score", "doubtful", "view", "room")
            },
            **{name: getattr(self, name).tolist() for name in ("center", "box", "size", "axes")},
            "parent": (tree and int(tree.parents[self.id])) or None,
            "rests_on": (tree and int(tree.rests_on[self.id])) or None,
            "gaussians": len(self.gaussians),
            "camera": {
                "viewmat": viewmat.tolist(),
                "K": camera.K.tolist(),
                "width": camera.width,
                "height": camera.height,
            },
        }


Instance = Thing  # the instances of an answer are things


class Things:
    """Makes the `Thing`s of one scene. `tree` is None if its field has no segments."""

    def __init__(
        self,
        tree: Tree | None,
        visibility: SceneVisibility,
        cameras: Mapping[str, Camera],
        segment_views: Sequence[str],
        corrections: Corrections | None = None,
        find_rooms: Callable[[], Rooms] | None = None,
    ) -> None:
        """`segment_views` names the view that shows each of the field's segments best."""
        self.corrections, self._find_rooms = corrections or Corrections(), find_rooms
        self.tree, self.visibility, self.cameras, self.splats = (
            tree,
            visibility,
            cameras,
            visibility.renderer.splats,
        )
        self.owners = torch.from_numpy(tree.owners if tree else np.zeros(0, np.int32)).to(
            visibility.renderer.device
        )
        known = set((tree.weights[:, 0] > 0).nonzero()[0].tolist() if tree else ()) - self.corrections.changed
        self.views = {node: segment_views[tree.sources[node, 0]] for node in known if tree}

    @cached_property
    def rooms(self) -> Rooms | None:
        return self._find_rooms() if self.tree and self._find_rooms else None

    def __getitem__(self, node: int | np.integer) -> Thing:
        tree = self.tree
        assert tree
        rows = torch.from_numpy(tree.rows(int(node))).long()
        name, kind, score = str(tree.names[node]), KINDS[tree.kinds[node]], float(tree.scores[node])
        return Thing(int(node), name, kind, score, rows, tree.box(int(node)), self)

    def linked(self, node: int, link: str) -> Thing | None:
        other = getattr(self.tree, link)[node] if self.tree else 0
        return self[other] if other else None

    def made_of(self, gaussians: Tensor, name: str, score: float) -> Thing:
        """A thing that is not in the tree."""
        return Thing(0, name, "thing", score, gaussians, self.box_around(gaussians), self)

    def box_around(self, gaussians: Tensor) -> UprightBox:
        return UprightBox.around(self.splats.means[gaussians], torch.tensor(self.splats.up))
