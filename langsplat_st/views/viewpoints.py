"""Generates candidate cameras: at eye level in a place, on rings around an object, or close to detail."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from langsplat_st.geometry.camera import Camera, looking
from langsplat_st.geometry.directions import bearing, level_frame
from langsplat_st.render.renderer import Renderer
from langsplat_st.support.progress import Progress
from langsplat_st.views.outline import Outline

WIDTH, HEIGHT = 800, 600
RING = 12  # cameras at each height round an object
_ROOM_DEGREES, _DETAIL_DEGREES, _OBJECT_DEGREES, _WIDEST_DEGREES = 78, 60, 45, 100
_TARGETS = 300
_TURNS = 8  # views from each standing place
_TILTS = (
    -12,
    -28,
)  # their pitch in degrees, in turn. They look down because most things are below eye level.


def around(outline: Outline, up: Tensor) -> list[Camera]:
    """Returns cameras on rings around the scene, far enough away to see the whole outline."""
    frame = level_frame(up)
    points = outline.points_of_body
    places = points @ frame.T
    low, high = places.quantile(torch.tensor([0.005, 0.995]), dim=0)
    centre = (low + high) / 2 @ frame
    radius = max(1.08 * float((points - centre).norm(dim=1).quantile(0.998)), 0.5 * outline.radius)
    distance = radius / math.sin(math.radians(_OBJECT_DEGREES / 2) * HEIGHT / WIDTH)
    # Under a near sky, the cameras come closer and see wider.
    room = 0.8 * outline.sky_distance - float((centre - outline.centre).norm())
    degrees: float = _OBJECT_DEGREES
    if room < distance:
        distance = max(room, 1.3 * radius)
        degrees = 2 * math.degrees(math.asin(radius / distance)) * WIDTH / HEIGHT
        degrees = min(degrees, _WIDEST_DEGREES)
    # The first camera looks along +z when -y is up, as the first photo of a capture often does.
    directions = [
        bearing(frame, 360 * i / RING + tilt - 105, tilt) for tilt in (15, 40, 65, -5) for i in range(RING)
    ]
    return [looking(centre + distance * d, -d, up, WIDTH, HEIGHT, degrees) for d in directions]


def aimed(camera: Camera, outline: Outline, up: Tensor) -> tuple[Camera, float]:
    """Returns a camera in the same place that frames the outline, and the distance to what it looks at."""
    offsets = outline.points_of_body - camera.position
    ahead = normalize(offsets).mean(0)
    for _ in range(2):  # the second pass centres the picture
        facing = looking(camera.position, ahead, up, camera.width, camera.height)
        local = offsets @ facing.viewmat[:3, :3].T
        slopes = local[:, :2] / local[:, 2:].clamp(min=outline.cell)
        low, high = slopes.quantile(torch.tensor([0.005, 0.995]), dim=0)
        ahead = torch.cat([(low + high) / 2, torch.ones(1)]) @ facing.viewmat[:3, :3]
    size = torch.tensor([camera.width, camera.height])
    half = 1.15 * float(((high - low) / 2 * size.max() / size).max())
    degrees = min(max(2 * math.degrees(math.atan(half)), 1), _WIDEST_DEGREES)
    distance = float(offsets.norm(dim=1).median())
    return looking(camera.position, ahead, up, camera.width, camera.height, degrees), distance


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
