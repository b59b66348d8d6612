"""One object in 3D: its Gaussians, its position, and a camera that shows it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import torch
from scipy.spatial import KDTree
from torch import Tensor

from langsplat_st.geometry.boxes import rows_within
from langsplat_st.geometry.camera import Camera, looking
from langsplat_st.geometry.directions import level_frame, spread_over_sphere
from langsplat_st.geometry.offsets import NO_OFFSET, Offset
from langsplat_st.geometry.splats import Splats
from langsplat_st.views.visibility import SceneVisibility

# The fraction of total opacity that is trimmed from each end along each direction, so that floaters stretch neither the
# bounding box nor the hull.
_OUTLIERS = 0.005
# An object's hull is a convex polytope with two faces normal to each of these directions. The axes come first.
_HULL_FACES = torch.cat([torch.eye(3), spread_over_sphere(60)[:30]])
_MAX_RELATIVE_SCALE = 0.15  # the largest standard deviation of a member Gaussian, over the object's length
# A Gaussian counts as visible if it wins more than this fraction of the pixel samples that the object's own Gaussians
# win on average. With fewer, it is only showing through the surface.
_MIN_VISIBILITY = 0.1
_INVALID_OPACITY = 1e-6  # invalid rows of a splat file have at most this opacity, and never join an instance
_VOTERS = 8
# The fraction of a Gaussian's nearest visible neighbours that must be members for it to join the object: the first
# applies to a hidden Gaussian, and the second to a visible one.
_HIDDEN_VOTE, _SEEN_VOTE = 0.5, 0.7
_MOST_VOTERS, _SAMPLES = 40_000, 20_000
_WIDTH, _HEIGHT, _DEGREES = 800, 600, 55


@dataclass(frozen=True, eq=False)
class Instance:
    """One object that a query found. `center` and `box` are in the coordinates of the source file.

    Attributes:
        score: From 0 to 1. The best instance has the query's score.
        center: The centre [3] of `box`.
        box: The lowest and the highest corner [2,3] of the axis-aligned bounding box, which leaves out floaters.
        gaussians: The object's row indices in `Scene.splats`, in ascending order. Its hidden inside is included.
        camera: A new camera that frames the object.
        view: The name of the scene's view that shows the object best.
        offset: The `offset` of the scene's splats. `camera` is relative to it, like every camera.
    """

    score: float
    center: Tensor
    box: Tensor
    gaussians: Tensor
    camera: Camera
    view: str
    offset: Offset = NO_OFFSET

    def as_json(self) -> dict[str, Any]:
        """The instance as JSON-ready values. `gaussians` is given as a count."""
        camera, viewmat = self.camera, self.camera.viewmat.double()
        viewmat[:3, 3] -= viewmat[:3, :3] @ viewmat.new_tensor(self.offset)
        return {
            "score": self.score,
            "center": self.center.tolist(),
            "box": self.box.tolist(),
            "gaussians": len(self.gaussians),
            "view": self.view,
            "camera": {
                "viewmat": viewmat.tolist(),
                "K": camera.K.tolist(),
                "width": camera.width,
                "height": camera.height,
            },
        }


Kind = TypeVar("Kind", bound=Instance)


def instances_of(
    cores: Sequence[tuple[Tensor, float]], visibility: SceneVisibility, up: Tensor
) -> list[Instance]:
    """An instance for each set of matching Gaussians and its score. No two instances share a Gaussian."""
    free, instances = visibility.renderer.splats.opacities > _INVALID_OPACITY, []
    for gaussians, _ in cores:
        free[gaussians] = False
    for gaussians, score in cores:
        instances.append(_instance_of(gaussians, free, score, visibility, up))
        free[instances[-1].gaussians] = False
    return instances


def _instance_of(
    core: Tensor, free: Tensor, score: float, visibility: SceneVisibility, up: Tensor
) -> Instance:
    """Builds an instance from `core`, the ids of the Gaussians that matched.

    Gaussians that the core encloses are added, if the mask `free` [N] allows them.
    """
    splats = visibility.renderer.splats
    low, high = _extent(splats, core, _HULL_FACES)
    gaussians = _completed(splats, core, free, visibility.wins, low, high)
    # A Gaussian that spans half of the object mostly depicts the surroundings, so it is dropped, unless Gaussians of
    # that size are typical of the object.
    lengths = splats.scales[gaussians].nan_to_num(0, 0).amax(1)
    gaussians = gaussians[
        lengths <= max(_MAX_RELATIVE_SCALE * float((high - low).max()), 4 * float(lengths.median()))
    ]
    return _framed(gaussians, torch.stack([low[:3], high[:3]]), score, visibility, up)


def with_gaussians(instance: Kind, gaussians: Tensor, visibility: SceneVisibility, up: Tensor) -> Kind:
    """The instance with exactly these Gaussians, and a box, a camera and a view to match."""
    box = torch.stack(_extent(visibility.renderer.splats, gaussians, torch.eye(3)))
    return replace(instance, **vars(_framed(gaussians, box, instance.score, visibility, up)))


def _framed(
    gaussians: Tensor, box: Tensor, score: float, visibility: SceneVisibility, up: Tensor
) -> Instance:
    splats = visibility.renderer.splats
    center, view = box.mean(0), visibility.best_view(gaussians)
    # The camera goes on the best view's line of sight, which is known to be clear. It may move closer than that view
    # but never farther, where it could be behind a wall.
    away = visibility.cameras[view].position - center
    fitting = 0.65 * float((box[1] - box[0]).norm()) / math.tan(math.radians(_DEGREES / 2) * _HEIGHT / _WIDTH)
    distance = max(float(away.norm()), 1e-20)
    degrees = min(
        100.0,
        math.degrees(2 * math.atan(math.tan(math.radians(_DEGREES / 2)) * max(1, 0.7 * fitting / distance))),
    )
    camera = looking(
        center + away * min(1.0, max(fitting / distance, 0.2)), -away, up, _WIDTH, _HEIGHT, degrees
    )
    center, box = splats.in_file_coordinates(center), splats.in_file_coordinates(box)
    return Instance(score, center, box, gaussians, camera, view, splats.offset)


def upright_corners(splats: Splats, gaussians: Tensor, up: Tensor) -> Tensor:
    """The corners [8,3] of a bounding box aligned with `up`, for drawing. The file's own axes may be tilted."""
    frame = level_frame(up)
    return torch.cartesian_prod(*torch.stack(_extent(splats, gaussians, frame), dim=1)) @ frame


def _extent(splats: Splats, core: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
    """The low and high bounds of `core` along each direction, less outliers, padded by the median Gaussian width."""
    some = core[:: len(core) // _SAMPLES + 1]
    heights, order = (directions @ splats.means[some].T).sort(1)
    weights = splats.opacities[some].clamp(min=1e-6)
    shares = weights[order].cumsum(1) / weights.sum()
    wanted = torch.tensor([_OUTLIERS, 1 - _OUTLIERS]).repeat(len(shares), 1)
    low, high = heights.gather(1, torch.searchsorted(shares, wanted).clamp(max=len(some) - 1)).T
    width = splats.scales[some].median(1).values.nanmedian().nan_to_num(0, 0)
    return low - width, high + width


def _completed(splats: Splats, core: Tensor, free: Tensor, wins: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """The ids of `core` plus the Gaussians that no view could score: the object's inside, and holes in its surface.

    A Gaussian is added if it is within the hull (`low` to `high`) and enough of its nearest visible neighbours are in
    `core`. So the stuffing of a toy is added, and the floor under a chair is not.
    """
    slack = 0.04 * (high - low)[:3].max()
    near = rows_within(splats.means, torch.stack([low[:3] - 3 * slack, high[:3] + 3 * slack]))
    least = _MIN_VISIBILITY * wins[core].float().mean()
    seen = wins[near] > least
    members = torch.zeros_like(free).index_fill_(0, core, True)
    heights = splats.means[near] @ _HULL_FACES.T
    beyond = torch.maximum(low - heights, heights - high).amax(1)
    inside = near[(beyond <= slack * seen) & free[near] & ~members[near]]
    voters = near[seen | members[near]]
    voters = voters[:: len(voters) // _MOST_VOTERS + 1]
    if len(inside) and len(voters):
        places = range(1, 1 + min(_VOTERS, len(voters)))
        nearest = KDTree(splats.means[voters].numpy()).query(splats.means[inside].numpy(), places, eps=0.5)[1]
        votes = members[voters][nearest].float().mean(1)
        members[inside[votes >= torch.where(wins[inside] > least, _SEEN_VOTE, _HIDDEN_VOTE)]] = True
    return torch.from_numpy(members.numpy().nonzero()[0])
