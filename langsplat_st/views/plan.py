"""Views for splats that came with no cameras."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from langsplat_st.formats.ply_camera import stored_camera
from langsplat_st.geometry import Camera
from langsplat_st.geometry.grids import cell_keys
from langsplat_st.render.renderer import Renderer
from langsplat_st.support.errors import InputError
from langsplat_st.support.progress import Progress, silent
from langsplat_st.views import viewpoints
from langsplat_st.views.choice import cover
from langsplat_st.views.outline import Outline
from langsplat_st.views.paths import distance_to_subject, orbit
from langsplat_st.views.up import Up, find_up

_SIDE = 128  # longer side, in pixels, of the id buffers used to measure coverage
_CELL_PIXELS = 4  # width of a grid cell in those buffers, in pixels, at the median viewing distance
# A scene with a smaller fraction of distant background Gaussians is treated as an isolated object.
_MIN_BACKGROUND = 0.015
# A Gaussian wider than this fraction of the image counts as blurry. That happens far from the training cameras.
_BLURRY_WIDTH = 0.01
_NEAR_DEGREES = 12  # between the outermost views of splats that were made from one photo


@dataclass(frozen=True)
class ViewPlan:
    cameras: dict[str, Camera]  # the most useful first
    up: Up
    coverage: float  # the fraction that these cameras see of everything that any candidate camera sees


def plan_views(
    renderer: Renderer,
    name: str,
    count: int,
    enough: float,
    up: Up | None = None,
    progress: Progress = silent,
) -> ViewPlan:
    """Generates candidate cameras and picks up to `count`. Stops early once a fraction `enough` is covered well.

    Space is divided into grid cells. A cell's importance is its number of visible Gaussians, capped at the most pixels
    that any view has of it. A view covers a cell fully if the view is sharp and has that many pixels of the cell.
    """
    if photographed := stored_camera(renderer.splats):
        return _near(photographed, renderer, count, up)
    outline = Outline.of(renderer.splats, name)
    up = up or find_up(outline)
    within = viewpoints.inside(renderer, outline, up.direction, progress)
    cameras = within or viewpoints.around(outline, up.direction)
    isolated = not within and outline.beyond < _MIN_BACKGROUND
    if not isolated:
        cameras = cameras + viewpoints.toward_detail(renderer, outline, up.direction, within, progress)

    means, widths = renderer.splats.means, renderer.splats.scales.amax(1)
    seen, sharpness, pixel_sizes = [], [], []
    for i, camera in enumerate(cameras):
        ids = renderer.ids(camera.reduced(_SIDE), spp=1, seed=0).cpu()
        seen.append(ids[ids >= 0].long())
        pixel = (means[seen[-1]] - camera.position).norm(dim=1) * camera.width / _SIDE / camera.K[0, 0]
        sharpness.append(
            float((1 / (1 + widths[seen[-1]] / (_BLURRY_WIDTH * _SIDE * pixel))).mean().nan_to_num())
        )
        pixel_sizes.append(pixel.median())
        progress("Planning views", (i + 1) / len(cameras), "")
    everything = torch.cat(seen)
    if not len(everything):
        raise InputError(f"{name}: none of its Gaussians can be seen.")

    gaussians, places = everything.unique(return_inverse=True)
    cell_size = _CELL_PIXELS * torch.stack(pixel_sizes).nanmedian()
    cells = cell_keys(means[gaussians], cell_size).unique(return_inverse=True)[1]
    views = np.repeat(np.arange(len(seen)), [len(ids) for ids in seen])
    pixels = sparse.csr_array((np.ones(len(views)), (views, cells[places].numpy())))
    importance = np.minimum(pixels.max(axis=0).toarray().ravel(), cells.bincount().numpy())
    quality = np.minimum(np.array(sharpness) / np.quantile(sharpness, 0.9).clip(min=1e-9), 1)[:, None] ** 3
    chosen = cover(
        pixels.multiply(1 / importance[None]).tocsr().minimum(1).multiply(quality).tocsr(),
        importance,
        count,
        enough,
    )
    # The first view is the scene's default picture, so take it from the near-horizontal ring of cameras.
    if isolated:
        level = max(range(viewpoints.RING), key=lambda i: len(seen[i].unique()))
        chosen = [level, *(i for i in chosen if i != level)][: len(chosen)]
    covered = importance[pixels[chosen].sum(axis=0) > 0].sum() / importance.sum()
    named = {f"view_{n + 1:02}": cameras[i] for n, i in enumerate(chosen) if len(seen[i])}
    return ViewPlan(named, up, float(covered))


def _near(camera: Camera, renderer: Renderer, count: int, up: Up | None) -> ViewPlan:
    """Splats that were made from one photo look right only from near its camera, so the views stay close to that."""
    up = up or Up(-camera.viewmat[1, :3], "that of the file's own camera")
    first, left, _, right = orbit(
        camera, distance_to_subject(renderer, camera), up.direction, _NEAR_DEGREES, 4
    )
    return ViewPlan({f"view_{n:02}": view for n, view in enumerate([first, left, right][:count], 1)}, up, 1.0)
