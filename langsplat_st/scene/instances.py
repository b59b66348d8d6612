"""One thing in 3D: all its Gaussians, where it is, and where to see it from."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from scipy.spatial import KDTree
from torch import Tensor

from langsplat_st.geometry.camera import Camera, looking
from langsplat_st.geometry.directions import level_frame, spread_over_sphere
from langsplat_st.geometry.splats import Splats
from langsplat_st.views.visibility import SceneVisibility

_OUTLIERS = 0.005  # at each end of each direction, by opacity: they stretch neither the box nor the hull
_HULL_FACES = torch.cat([torch.eye(3), spread_over_sphere(60)[:30]])
_SMEAR = 0.15  # a standard deviation, over the length of the thing
_GLIMPSE = 0.1  # of the samples that its own Gaussians win: one with fewer only shows through them
_VOTERS = 8
_HIDDEN_VOTE, _SEEN_VOTE = 0.5, 0.7  # the share of its nearest visible neighbours that takes a Gaussian in
_MOST_VOTERS, _SAMPLES = 40_000, 20_000
_WIDTH, _HEIGHT, _DEGREES = 800, 600, 55


@dataclass(frozen=True, eq=False)
class Instance:
    """Coordinates are those of the scene's splats."""

    score: float
    center: Tensor  # [3]
    box: Tensor  # [2,3]: the lowest and the highest corner
    gaussians: Tensor  # rows of the splats, rising
    camera: Camera
    view: str  # the scene's own view that shows it best

    def as_json(self) -> dict[str, Any]:
        camera = self.camera
        return {
            "score": self.score,
            "center": self.center.tolist(),
            "box": self.box.tolist(),
            "gaussians": len(self.gaussians),
            "view": self.view,
            "camera": {
                "viewmat": camera.viewmat.tolist(),
                "K": camera.K.tolist(),
                "width": camera.width,
                "height": camera.height,
            },
        }


def instance_of(
    core: Tensor, free: Tensor, score: float, visibility: SceneVisibility, up: Tensor
) -> Instance:
    """From the Gaussians that scored. It may take in others, of those that are `free` [N]."""
    splats = visibility.renderer.splats
    low, high = _extent(splats, core, _HULL_FACES)
    gaussians = _completed(splats, core, free, visibility.wins, low, high)
    # A Gaussian of half the thing's length is a smear of its surroundings, unless the thing is made of such.
    lengths = splats.scales[gaussians].nan_to_num(0, 0).amax(1)
    gaussians = gaussians[lengths <= max(_SMEAR * float((high - low).max()), 4 * float(lengths.median()))]
    box = torch.stack([low[:3], high[:3]])
    center, view = box.mean(0), visibility.best_view(gaussians)
    # Nearer along a line of sight that is known to be clear, and never farther: that could be behind a wall.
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
    return Instance(score, center, box, gaussians, camera, view)


def upright_corners(splats: Splats, gaussians: Tensor, up: Tensor) -> Tensor:
    """[8,3]: a box that stands level, to be drawn. The file's own axes may be at any angle to the ground."""
    frame = level_frame(up)
    return torch.cartesian_prod(*torch.stack(_extent(splats, gaussians, frame), dim=1)) @ frame


def _extent(splats: Splats, core: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
    """How far it reaches along each direction, its Gaussians' usual width included."""
    some = core[:: len(core) // _SAMPLES + 1]
    heights, order = (directions @ splats.means[some].T).sort(1)
    weights = splats.opacities[some].clamp(min=1e-6)
    shares = weights[order].cumsum(1) / weights.sum()
    wanted = torch.tensor([_OUTLIERS, 1 - _OUTLIERS]).repeat(len(shares), 1)
    low, high = heights.gather(1, torch.searchsorted(shares, wanted).clamp(max=len(some) - 1)).T
    width = splats.scales[some].median(1).values.nanmedian().nan_to_num(0, 0)
    return low - width, high + width


def _completed(splats: Splats, core: Tensor, free: Tensor, wins: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Adds what no view could score: the inside, and holes in the surface.

    A Gaussian joins if it is within the hull and the nearest visible ones belong. So the stuffing of a toy
    comes along, and the floor under a chair does not.
    """
    slack = 0.04 * (high - low)[:3].max()
    near = (
        ((splats.means >= low[:3] - 3 * slack) & (splats.means <= high[:3] + 3 * slack))
        .all(1)
        .nonzero()[:, 0]
    )
    seen = wins > _GLIMPSE * wins[core].float().mean()
    members = torch.zeros_like(free).index_fill_(0, core, True)
    heights = splats.means[near] @ _HULL_FACES.T
    beyond = torch.maximum(low - heights, heights - high).amax(1)
    inside = near[(beyond <= slack * seen[near]) & free[near] & ~members[near]]
    voters = near[seen[near] | members[near]]
    voters = voters[:: len(voters) // _MOST_VOTERS + 1]
    if len(inside) and len(voters):
        places = range(1, 1 + min(_VOTERS, len(voters)))
        nearest = KDTree(splats.means[voters].numpy()).query(splats.means[inside].numpy(), places, eps=0.5)[1]
        votes = members[voters][nearest].float().mean(1)
        members[inside[votes >= torch.where(seen[inside], _SEEN_VOTE, _HIDDEN_VOTE)]] = True
    return members.nonzero()[:, 0]
