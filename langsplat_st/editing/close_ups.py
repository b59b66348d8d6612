"""Close views of one thing from the sides that show it, with whatever stands in front of it cut away."""

import math
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from langsplat_st.geometry import Splats
from langsplat_st.geometry.boxes import UprightBox, rows_within
from langsplat_st.geometry.camera import looking
from langsplat_st.geometry.directions import bearing
from langsplat_st.render.renderer import Renderer
from langsplat_st.things.thing import Thing

_REACH = 2.0  # in radii of the thing: the surroundings that are drawn with it
_PICTURE_SIDE, _VOTING_SIDE, _TRIAL_SIDE = 448, 288, 48
_SPP, _DEGREES = 4, 40
_TILTS, _TURNS = (8, 30, 55), 12
_FRAMING = 1.2  # half of a picture's width, in radii of the thing
_CLEARED = 0.3  # in radii: anything that is this far in front of the thing's box is not drawn
_LEAST_VISIBLE = 0.6  # of the fraction of the thing that the best side shows


class CloseUp:
    def __init__(self, renderer: Renderer, box: UprightBox, radius: float, direction: Tensor) -> None:
        """Looks at the box from the side that the unit vector `direction` points to."""
        distance = _FRAMING * radius / math.sin(math.radians(_DEGREES / 2))
        front = float((box.axes @ direction).abs() @ box.size / 2)
        self.direction, self._splats = direction, renderer.splats
        self._renderer = renderer.with_near_plane(distance - front - _CLEARED * radius)
        self._camera = looking(
            box.centre + distance * direction, -direction, box.axes[2], _VOTING_SIDE, _VOTING_SIDE, _DEGREES
        )

    def picture(self) -> Tensor:
        """uint8 [H,W,3]."""
        color = self._renderer.color(self._camera.scaled_to(_PICTURE_SIDE), None, None, backdrop=0.5)
        return (255 * color.nan_to_num()).round().to(torch.uint8).cpu()

    def visible_fraction(self, members: Tensor, alone: Renderer) -> float:
        """How much of the thing is not hidden from here. `alone` draws just its Gaussians, which `members` marks."""
        camera = self._camera.reduced(_TRIAL_SIDE)
        ids = self._renderer.ids(camera, 1, seed=0).cpu()
        return float(
            members[ids[ids >= 0]].sum() / (alone.ids(camera, 1, seed=0) >= 0).sum().clamp(min=1).cpu()
        )

    def showing(self, members: Tensor) -> Tensor:
        """The pixels [H,W] that mostly show the Gaussians which `members` [N] marks."""
        return (members[self._ids] & (self._ids >= 0)).sum(0) > _SPP / 2

    def pixels_won(self, mask: Tensor) -> Tensor:
        """[N]: how many pixels of a mask each Gaussian is seen in."""
        return _counted(self._ids[:, mask], len(self._splats))

    def centres_in(self, mask: Tensor) -> Tensor:
        """[N] bool: which Gaussians have their centre on a mask."""
        places, in_view = self._located
        return mask[places[:, 1], places[:, 0]] & in_view

    def hides_centres(self, margin: float) -> Tensor:
        """[N] bool: which Gaussians have their centre behind the visible surface, or out of the picture."""
        places, in_view = self._located
        return (self._surface[places[:, 1], places[:, 0]] < self._depths - margin) | ~in_view

    def spill(self, members: Tensor, mask: Tensor, margin: float) -> Tensor:
        """[2,N]: with `members` drawn alone, each one's pixels in plain sight outside a mask, and all its pixels."""
        rows = members.nonzero()[:, 0]
        own = self._renderer.with_splats(self._splats.picked(rows)).ids(self._camera, 2, seed=1).cpu()
        ids = torch.cat([rows, torch.tensor([-1])])[own]
        is_out = ~mask & (self._surface >= self._depths[ids] - margin)
        return torch.stack([_counted(ids.where(is_out, -1), len(members)), _counted(ids, len(members))])

    @cached_property
    def _ids(self) -> Tensor:
        return self._renderer.ids(self._camera, _SPP, seed=0).cpu().long()

    @cached_property
    def _located(self) -> tuple[Tensor, Tensor]:
        return self._camera.locate(self._splats.means)

    @cached_property
    def _depths(self) -> Tensor:
        return self._splats.means @ self._camera.viewmat[2, :3] + self._camera.viewmat[2, 3]

    @cached_property
    def _surface(self) -> Tensor:
        """The depth [H,W] of what each pixel sees."""
        return self._depths[self._ids].where(self._ids >= 0, torch.inf).median(0).values


class Surroundings(NamedTuple):
    rows: Tensor  # [L]: the scene's Gaussians near a thing. The other fields number them from 0 to L.
    splats: Splats
    members: Tensor  # [L] bool: the thing's own
    radius: float  # the thing's
    views: list[CloseUp]


def surroundings(thing: Thing, views: int) -> Surroundings:
    """The part of a scene around a thing, with up to so many close-ups of the thing."""
    renderer, gaussians, eye = thing.things.visibility.renderer, thing.gaussians, thing.camera.position
    splats, box = renderer.splats, thing.things.box_around(gaussians)
    radius = float(box.size.norm() / 2 + 2 * splats.scales[gaussians].nanmedian())
    rows = rows_within(splats.means, box.centre + _REACH * radius * torch.tensor([[-1], [1]]))
    rows = rows[
        ((splats.means[rows] - box.centre).norm(dim=1) < _REACH * radius) & (splats.opacities[rows] > 0)
    ]
    near, members = splats.picked(rows), torch.isin(rows, gaussians)
    chosen = _spread(renderer.with_splats(near), members, box, radius, eye, views) if members.any() else []
    return Surroundings(rows, near, members, radius, chosen)


def from_all_sides(alone: Renderer, up: Tensor, side: int, count: int) -> Tensor:
    """All of a renderer's Gaussians, on grey, from so many sides: RGB [side,count*side,3]."""
    box = UprightBox.around(alone.splats.means, up)
    radius = float(box.size.norm() / 2 + 2 * alone.splats.scales.nanmedian())
    distance = radius / math.sin(math.radians(_DEGREES / 2))
    directions = [bearing(box.axes, 25 + 360 * turn / count, 20) for turn in range(count)]
    cameras = [looking(box.centre + distance * d, -d, up, side, side, _DEGREES) for d in directions]
    return torch.cat([alone.color(camera, backdrop=0.5) for camera in cameras], dim=1)


def _spread(
    renderer: Renderer, members: Tensor, box: UprightBox, radius: float, eye: Tensor, count: int
) -> list[CloseUp]:
    """Views that are spread over the sides from which the thing is visible, starting near the direction of `eye`."""
    alone = renderer.with_splats(renderer.splats.picked(members))
    tried = [
        CloseUp(renderer, box, radius, bearing(box.axes, 360 * turn / _TURNS + tilt, tilt))
        for tilt in _TILTS
        for turn in range(_TURNS)
    ]
    visible = torch.tensor([view.visible_fraction(members, alone) for view in tried])
    merits = (visible / visible.max().clamp(min=1e-6)).square() * (visible > _LEAST_VISIBLE * visible.max())
    directions = torch.stack([view.direction for view in tried])
    novelty, chosen = 1 + torch.cosine_similarity(directions, (eye - box.centre)[None]), list[int]()
    while len(chosen) < count and (merits * novelty).any():
        chosen.append(int((merits * novelty).argmax()))
        novelty = torch.cdist(
            directions, directions[chosen], compute_mode="donot_use_mm_for_euclid_dist"
        ).amin(1)
    return [tried[i] for i in chosen]


def _counted(ids: Tensor, count: int) -> Tensor:
    """[count]: the pixels that each Gaussian wins, among the samples `ids` [S,...]."""
    return ids[ids >= 0].bincount(minlength=count) / len(ids)
