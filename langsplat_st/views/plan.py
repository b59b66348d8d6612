"""Views for splats that came with no cameras."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from langsplat_st.geometry import Camera
from langsplat_st.geometry.grids import cell_keys
from langsplat_st.render.renderer import Renderer
from langsplat_st.support.errors import InputError
from langsplat_st.support.progress import Progress, silent
from langsplat_st.views import viewpoints
from langsplat_st.views.choice import cover
from langsplat_st.views.outline import Outline
from langsplat_st.views.up import Up, find_up

_SIDE = 128  # of the id buffers that the choice is made on
_CELL_PIXELS = 4  # how wide a cell of space looks in them, at the usual distance
_SURROUNDINGS = 0.015  # with fewer of its Gaussians far out, a scene is a lone object
_BLURRED = 0.01  # of the picture's width: Gaussians look wider than this from where no photo was taken


@dataclass(frozen=True)
class ViewPlan:
    cameras: dict[str, Camera]  # the most useful first
    up: Up
    coverage: float  # of what all the cameras that were tried can see, the share that these see


def plan_views(
    renderer: Renderer,
    name: str,
    count: int,
    enough: float,
    up: Up | None = None,
    progress: Progress = silent,
) -> ViewPlan:
    """Up to `count` views; fewer, if they show a share `enough` of the scene well.

    A cell of space matters by how many of its Gaussians can be seen. A sharp view with a pixel for each covers it.
    """
    outline = Outline.of(renderer.splats, name)
    up = up or find_up(outline)
    within = viewpoints.inside(renderer, outline, up.direction, progress)
    cameras = within or viewpoints.around(outline, up.direction)
    alone = not within and outline.beyond < _SURROUNDINGS
    if not alone:
        cameras = cameras + viewpoints.toward_detail(renderer, outline, up.direction, within, progress)

    means, widths = renderer.splats.means, renderer.splats.scales.amax(1)
    seen, sharpness, pixel_sizes = [], [], []
    for i, camera in enumerate(cameras):
        ids = renderer.ids(camera.reduced(_SIDE), spp=1, seed=0).cpu()
        seen.append(ids[ids >= 0].long())
        pixel = (means[seen[-1]] - camera.position).norm(dim=1) * camera.width / _SIDE / camera.K[0, 0]
        sharpness.append(float((1 / (1 + widths[seen[-1]] / (_BLURRED * _SIDE * pixel))).mean().nan_to_num()))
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
    if alone:  # the first view is the scene's own picture, so it is a level one
        level = max(range(viewpoints.RING), key=lambda i: len(seen[i].unique()))
        chosen = [level, *(i for i in chosen if i != level)][: len(chosen)]
    covered = importance[pixels[chosen].sum(axis=0) > 0].sum() / importance.sum()
    named = {f"view_{n + 1:02}": cameras[i] for n, i in enumerate(chosen) if len(seen[i])}
    return ViewPlan(named, up, float(covered))
