"""Views for splats that came with no cameras."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from langsplat_st.formats.ply_camera import stored_camera
from langsplat_st.geometry import Camera, Splats
from langsplat_st.geometry.boxes import within
from langsplat_st.render.renderer import Renderer
from langsplat_st.support.errors import InputError
from langsplat_st.support.progress import Progress, silent
from langsplat_st.views import viewpoints
from langsplat_st.views.coverage import Coverage
from langsplat_st.views.layout import Layout, declared_up
from langsplat_st.views.misfits import why_misfit
from langsplat_st.views.outline import Outline
from langsplat_st.views.paths import distance_to_subject, orbit
from langsplat_st.views.up import Up, up_of_cameras
from langsplat_st.views.walk import Walk

log = logging.getLogger(__name__)

_NEAR_DEGREES = 12  # between the outermost views of splats that were made from one photo
_REGION_REACH = 1.5  # in eye heights: how far outside a region a camera may stand
_FULLER = 1.5  # a scene is flat if it fills this many times as much of a picture from higher up
_OTHER_FRAME = (
    "The cameras may be in another coordinate frame than the splats, as they are if a trainer or an editor turned, "
    "centred or scaled one of the two."
)


@dataclass(frozen=True)
class ViewPlan:
    cameras: dict[str, Camera]  # the most useful first
    up: Up
    coverage: float  # the fraction of the scene's detail that these cameras see
    unseen: Tensor  # [P,3]: a sample of the rest of the detail
    is_partial: bool = False  # whether only a region counts


def plan_views(
    renderer: Renderer,
    name: str,
    count: int,
    enough: float,
    up: Up | None = None,
    progress: Progress = silent,
    region: Tensor | None = None,
    given: Mapping[str, Camera] | None = None,
) -> ViewPlan:
    """Generates candidate cameras and picks up to `count`. Stops early once a fraction `enough` is covered well.

    `region` [2,3] is a box, outside which nothing needs to be seen. `given` cameras take the place of the candidates.
    """
    up = up or declared_up(renderer.splats)
    if not given and (photographed := stored_camera(renderer.splats)):
        return _near(photographed, renderer, name, count, up, region)
    layout = own_layout = Layout.of(renderer, name, up)
    if given and not up:
        layout = Layout.of(renderer, name, Up(up_of_cameras(given.values()), "that of the cameras"))
    whole, up, walk, probe = layout.outline, layout.up, layout.walk, layout.probe
    is_wanted = (
        torch.ones(len(whole.means), dtype=torch.bool) if region is None else within(whole.means, region)
    )
    _require_some(is_wanted, name)
    outline = whole if region is None else _outline_of_region(probe.splats, region, name)
    is_lone = not given and layout.is_lone
    cameras = (
        list(given.values()) if given else _candidates(probe, outline, up, walk, region, is_lone, progress)
    )

    coverage = Coverage(probe, cameras, whole, is_wanted, walk, progress)
    if not coverage.sees_something.any():
        cause = f" from `cameras`. {_OTHER_FRAME}" if given else "."
        raise InputError(f"{name}: none of its Gaussians can be seen{cause}")
    if given and (misfit := why_misfit(cameras, own_layout, coverage.of(range(len(cameras)))[0])):
        log.warning("%s: `cameras` do not seem to fit: %s. %s", name, misfit, _OTHER_FRAME)
    chosen = coverage.choose(count, 1 if given else enough)
    if is_lone:
        first = _first_view(coverage)
        chosen = [first, *(i for i in chosen if i != first)][: len(chosen)]
    chosen = [i for i in chosen if coverage.sees_something[i]]
    names = [list(given)[i] if given else f"view_{n:02}" for n, i in enumerate(chosen, 1)]
    return ViewPlan(
        dict(zip(names, (cameras[i] for i in chosen), strict=True)),
        up,
        *coverage.of(chosen),
        region is not None,
    )


def _first_view(coverage: Coverage) -> int:
    """The scene's default picture: from the nearly level ring of cameras, or for a flat scene from the next one up."""
    level, higher = (
        start + int(coverage.gaussians_seen[start : start + viewpoints.RING].argmax())
        for start in (0, viewpoints.RING)
    )
    return higher if coverage.pixels_filled[higher] > _FULLER * coverage.pixels_filled[level] else level


def _candidates(
    probe: Renderer,
    outline: Outline,
    up: Up,
    walk: Walk | None,
    region: Tensor | None,
    is_lone: bool,
    progress: Progress,
) -> list[Camera]:
    cameras = []
    if walk:
        reach = _REGION_REACH * walk.eye_height * torch.tensor([[-1], [1]])
        eyes = walk.stands if region is None else walk.stands[within(walk.stands, region + reach)]
        cameras = viewpoints.standing(eyes, up.direction)
    if cameras and walk and walk.is_whole_place:
        return cameras
    detail = [] if is_lone else viewpoints.toward_detail(probe, outline, up.direction, progress)
    return viewpoints.around(outline, up.direction) + detail + cameras


def _near(
    camera: Camera, renderer: Renderer, name: str, count: int, up: Up | None, region: Tensor | None
) -> ViewPlan:
    """Splats that were made from one photo look right only from near its camera, so the views stay close to that.

    For a region, that camera is turned to it and zoomed in.
    """
    up = up or Up(-camera.viewmat[1, :3], "that of the file's own camera")
    if region is None:
        distance = distance_to_subject(renderer, camera)
    else:
        outline = _outline_of_region(renderer.splats, region, name)
        camera, distance = viewpoints.aimed(camera, outline, up.direction)
    first, left, _, right = orbit(camera, distance, up.direction, _NEAR_DEGREES, 4)
    views = [first, left, right][:count]
    cameras = {f"view_{n:02}": view for n, view in enumerate(views, 1)}
    if region is None:
        return ViewPlan(cameras, up, 1.0, torch.zeros(0, 3))
    coverage = Coverage(
        renderer, views, outline, torch.ones(len(outline.means), dtype=torch.bool), None, silent
    )
    return ViewPlan(cameras, up, *coverage.of(range(len(views))), is_partial=True)


def _outline_of_region(splats: Splats, region: Tensor, name: str) -> Outline:
    is_inside = within(splats.means, region)
    _require_some(is_inside, name)
    return Outline.of(splats.picked(is_inside), name)


def _require_some(is_in_region: Tensor, name: str) -> None:
    if not is_in_region.any():
        raise InputError(
            f"{name}: `region` holds none of its Gaussians. `langsplat-st info` gives their bounds."
        )
