"""Views for splats that came with no cameras."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from langsplat_st.formats.ply_camera import stored_camera
from langsplat_st.geometry import Camera
from langsplat_st.geometry.boxes import within
from langsplat_st.render.renderer import Renderer
from langsplat_st.support.errors import InputError
from langsplat_st.support.progress import Progress, silent
from langsplat_st.views import viewpoints
from langsplat_st.views.coverage import Coverage
from langsplat_st.views.outline import Outline
from langsplat_st.views.paths import distance_to_subject, orbit
from langsplat_st.views.up import Up, find_up, up_of_cameras
from langsplat_st.views.walk import Walk, find_walk

_NEAR_DEGREES = 12  # between the outermost views of splats that were made from one photo
_REGION_REACH = 1.5  # in eye heights: how far outside a region a camera may stand
_MOST_PROBED = (
    1_000_000  # larger scenes are thinned to this many Gaussians, to try thousands of cameras quickly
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
    if not given and (photographed := stored_camera(renderer.splats)):
        return _near(photographed, renderer, count, up)
    whole = Outline.of(renderer.splats, name)
    up = up or (Up(up_of_cameras(given.values()), "that of the cameras") if given else find_up(whole))
    walk, probe = find_walk(whole, up.direction), _thinned(renderer)
    is_wanted = (
        torch.ones(len(whole.means), dtype=torch.bool) if region is None else within(whole.means, region)
    )
    if not is_wanted.any():
        raise InputError(
            f"{name}: `region` holds none of its Gaussians. `langsplat-st info` gives their bounds."
        )
    outline = (
        whole if region is None else Outline.of(probe.splats.picked(within(probe.splats.means, region)), name)
    )
    is_lone = not (given or walk or whole.has_background)
    cameras = (
        list(given.values()) if given else _candidates(probe, outline, up, walk, region, is_lone, progress)
    )

    coverage = Coverage(probe, cameras, whole, is_wanted, walk, progress)
    if not coverage.sees_something.any():
        raise InputError(f"{name}: none of its Gaussians can be seen{' from `cameras`' if given else ''}.")
    chosen = coverage.choose(count, 1 if given else enough)
    # The first view is the scene's default picture, so take it from the near-horizontal ring of cameras.
    if is_lone:
        level = int(coverage.gaussians_seen[: viewpoints.RING].argmax())
        chosen = [level, *(i for i in chosen if i != level)][: len(chosen)]
    chosen = [i for i in chosen if coverage.sees_something[i]]
    names = [list(given)[i] if given else f"view_{n:02}" for n, i in enumerate(chosen, 1)]
    return ViewPlan(
        dict(zip(names, (cameras[i] for i in chosen), strict=True)),
        up,
        *coverage.of(chosen),
        region is not None,
    )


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


def _thinned(renderer: Renderer) -> Renderer:
    """Every few Gaussians of a large scene, enlarged so that surfaces stay opaque."""
    step = -(-len(renderer.splats) // _MOST_PROBED)
    if step == 1:
        return renderer
    some = renderer.splats.picked(torch.arange(0, len(renderer.splats), step))
    return renderer.with_splats(replace(some, scales=some.scales * step**0.5))


def _near(camera: Camera, renderer: Renderer, count: int, up: Up | None) -> ViewPlan:
    """Splats that were made from one photo look right only from near its camera, so the views stay close to that."""
    up = up or Up(-camera.viewmat[1, :3], "that of the file's own camera")
    first, left, _, right = orbit(
        camera, distance_to_subject(renderer, camera), up.direction, _NEAR_DEGREES, 4
    )
    return ViewPlan(
        {f"view_{n:02}": view for n, view in enumerate([first, left, right][:count], 1)},
        up,
        1.0,
        torch.zeros(0, 3),
    )
