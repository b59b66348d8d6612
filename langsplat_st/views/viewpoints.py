"""Generates plausible candidate cameras: inside a room, on rings around an object, or close to detailed regions."""

import math

import torch
from torch import Tensor

from langsplat_st.geometry.camera import Camera, looking
from langsplat_st.geometry.directions import bearing, level_frame
from langsplat_st.render.renderer import Renderer
from langsplat_st.support.progress import Progress
from langsplat_st.views.outline import Outline

WIDTH, HEIGHT = 800, 600
RING = 12  # cameras at each height round an object
_ROOM_DEGREES, _DETAIL_DEGREES, _OBJECT_DEGREES = 70, 60, 45
_TARGETS = 300
_POSITIONS = 96  # camera positions that are tried inside a room
_EYE_HEIGHTS = (0.5, 0.7)  # range of camera heights, as fractions of the scene's height
_ENCLOSED = 0.85  # the fraction of the horizon that must show Gaussians for a position to be inside
_CLEARANCE = 0.15  # free space required around a camera position, as a fraction of the scene's height
_LEAST_OVER_FLOOR = 0.06  # the fraction of the tried positions that must be above a floor
# Views per position, and their pitch in degrees. They look down because most objects are below eye level.
_TURNS, _TILT = 6, -15


def around(outline: Outline, up: Tensor) -> list[Camera]:
    """Returns cameras on rings around the scene, far enough away to see the whole outline."""
    frame = level_frame(up)
    places = outline.points @ frame.T
    low, high = places.quantile(torch.tensor([0.005, 0.995]), dim=0)
    centre = (low + high) / 2 @ frame
    radius = max(1.08 * float((outline.points - centre).norm(dim=1).quantile(0.998)), 0.5 * outline.radius)
    distance = radius / math.sin(math.radians(_OBJECT_DEGREES / 2) * HEIGHT / WIDTH)
    # The first camera looks along +z when -y is up, as the first photo of a capture often does.
    directions = [
        bearing(frame, 360 * i / RING + tilt - 105, tilt) for tilt in (15, 40, 65, -5) for i in range(RING)
    ]
    return [looking(centre + distance * d, -d, up, WIDTH, HEIGHT, _OBJECT_DEGREES) for d in directions]


def inside(renderer: Renderer, outline: Outline, up: Tensor, progress: Progress) -> list[Camera]:
    """Returns cameras inside a room. The list is empty unless the scene has enclosed free space above a floor."""
    frame, generator = level_frame(up), torch.Generator().manual_seed(0)
    places = outline.points @ frame.T
    order = places[:, 2].argsort()
    ranks = torch.searchsorted(
        outline.counts[order].cumsum(0) / outline.counts.sum(), torch.tensor([0.03, 0.97])
    )
    bottom, top = places[order[ranks.clamp(max=len(order) - 1)], 2].tolist()

    # Sample positions near detailed regions, since that is where the photos were taken.
    stands = places[torch.multinomial(outline.counts.sqrt(), 8 * _POSITIONS, True, generator=generator)]
    stands += 0.3 * (top - bottom) * torch.randn(stands.shape, generator=generator)
    stands[:, 2] = bottom + (top - bottom) * torch.empty(len(stands)).uniform_(
        *_EYE_HEIGHTS, generator=generator
    )
    solid = places[outline.counts >= outline.counts.median()]
    free = torch.tensor([(solid - stand).norm(dim=1).min() for stand in stands]) > _CLEARANCE * (top - bottom)
    stands = stands[free][:_POSITIONS] @ frame

    cameras, over_floor = [], 0
    for i, eye in enumerate(stands):
        progress("Finding where to stand", (i + 1) / len(stands), "")
        if _enclosed(renderer, eye, frame, _CLEARANCE * (top - bottom)):
            over_floor += _over_floor(renderer, eye, up, top - bottom)
            first = 360 * float(torch.rand((), generator=generator))
            forwards = (bearing(frame, first + 360 * turn / _TURNS, _TILT) for turn in range(_TURNS))
            cameras += [looking(eye, forward, up, WIDTH, HEIGHT, _ROOM_DEGREES) for forward in forwards]
    return cameras if over_floor >= max(2, _LEAST_OVER_FLOOR * len(stands)) else []


def toward_detail(
    renderer: Renderer, outline: Outline, up: Tensor, stands: list[Camera], progress: Progress
) -> list[Camera]:
    """Returns cameras that look down at the regions densest in Gaussians, which are usually the capture's subject.

    `stands` are the cameras from `inside`. If most of them are under a roof, the new cameras must be under one too.
    """
    roofs = [_under_roof(renderer, stand.position, up) for stand in stands[::_TURNS]]
    roofed = 2 * sum(roofs) > len(roofs)
    frame, generator = level_frame(up), torch.Generator().manual_seed(1)
    targets = outline.points[torch.multinomial(outline.counts**1.5, _TARGETS, True, generator=generator)]
    cameras = []
    for i, (target, (turn, tilt, log_distance)) in enumerate(
        zip(targets, torch.rand(_TARGETS, 3, generator=generator).tolist(), strict=True)
    ):
        progress("Looking for detail", (i + 1) / _TARGETS, "")
        away, distance = bearing(frame, 360 * turn, 15 + 35 * tilt), outline.radius * 0.15 * 10**log_distance
        camera = looking(target + distance * away, -away, up, WIDTH, HEIGHT, _DETAIL_DEGREES)
        ids = renderer.ids(camera.reduced(32), spp=1, seed=0)[0].cpu()
        relative_depth = torch.where(
            ids < 0, torch.inf, (renderer.splats.means[ids] - camera.position).norm(dim=-1) / distance
        )
        # Reject the camera if something is close in front of it or hides the target.
        clear = (relative_depth > 0.45).float().mean() > 0.93 and relative_depth[
            10:14, 14:18
        ].median() > 1 - 2 * outline.cell / distance
        if clear and (not roofed or _under_roof(renderer, camera.position, up)):
            cameras.append(camera)
    return cameras


def _over_floor(renderer: Renderer, eye: Tensor, up: Tensor, height: float) -> bool:
    """Whether most of the view straight down is one flat surface. This tells a room from a hollow object."""
    ids = renderer.ids(looking(eye, -up, up, 24, 24, 90), spp=1, seed=0).cpu().flatten()
    heights = torch.where(ids < 0, torch.nan, renderer.splats.means[ids] @ up)
    return bool(((heights - heights.nanquantile(0.3)).abs() < 0.025 * height).float().mean() > 0.5)


def _under_roof(renderer: Renderer, eye: Tensor, up: Tensor) -> bool:
    return bool((renderer.ids(looking(eye, up, up, 16, 16, 60), spp=1, seed=0) >= 0).float().mean() > 0.8)


def _enclosed(renderer: Renderer, eye: Tensor, frame: Tensor, clearance: float) -> bool:
    """Whether nearly every horizontal direction from `eye` shows Gaussians that are at least `clearance` away."""
    open_share = 0.0
    for turn in (0, 120, 240):
        ids = renderer.ids(
            looking(eye, bearing(frame, turn, -10), frame[2], 96, 32, 120), spp=1, seed=0
        ).cpu()
        blocked = (renderer.splats.means[ids] - eye).norm(dim=-1) < clearance
        open_share += float(((ids < 0) | blocked).float().mean()) / 3
        if open_share > 1 - _ENCLOSED:
            return False
    return True
