"""Generates candidate cameras: at eye level in a place, on rings around an object, or close to detail."""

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
_ROOM_DEGREES, _DETAIL_DEGREES, _OBJECT_DEGREES = 78, 60, 45
_TARGETS = 300
_TURNS = 8  # views from each standing place
_TILTS = (
    -12,
    -28,
)  # their pitch in degrees, in turn. They look down because most things are below eye level.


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


def standing(eyes: Tensor, up: Tensor) -> list[Camera]:
    """Returns cameras that look all round from each of the positions [P,3]."""
    frame = level_frame(up)
    return [
        looking(
            eye,
            bearing(frame, 360 * (turn / _TURNS + 0.382 * i), _TILTS[turn % 2]),
            up,
            WIDTH,
            HEIGHT,
            _ROOM_DEGREES,
        )
        for i, eye in enumerate(eyes)
        for turn in range(_TURNS)
    ]


def toward_detail(renderer: Renderer, outline: Outline, up: Tensor, progress: Progress) -> list[Camera]:
    """Returns cameras that look down at the regions densest in Gaussians, which are usually the capture's subject."""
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
        if clear:
            cameras.append(camera)
    return cameras
