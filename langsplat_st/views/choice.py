"""Chooses a small set of views that covers the scene, by greedy weighted set cover."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from langsplat_st.geometry import Camera
from langsplat_st.geometry.grids import cell_keys
from langsplat_st.render.renderer import Renderer
from langsplat_st.support.progress import Progress

_CANDIDATES = 200  # larger captures are subsampled evenly, since neighbouring views are much alike
# The search never stops early with fewer views than this, because an object needs views from several sides.
_MIN_VIEWS = 8
_SIDE = 128  # longer side, in pixels, of the id buffers used to measure coverage
_CELL_PIXELS = 3  # width of a grid cell in those buffers, in pixels, at the median viewing distance


def choose_views(
    renderer: Renderer, cameras: dict[str, Camera], count: int, enough: float, progress: Progress
) -> list[str]:
    """Returns up to `count` view names, most useful first. Stops early once a fraction `enough` is covered.

    Space is divided into grid cells. A cell's importance is the number of pixels that show it, summed over all
    candidate views. A view's coverage of a cell is its pixel count for that cell, relative to the view with the highest
    count. Views that see no Gaussians are never chosen.
    """
    names = list(cameras)
    names = [
        names[round(i)] for i in np.linspace(0, len(names) - 1, min(len(names), max(_CANDIDATES, count)))
    ]
    seen, pixel_sizes = {}, []
    for i, name in enumerate(names):
        camera = cameras[name].reduced(_SIDE)
        ids = renderer.ids(camera, spp=1, seed=0).cpu()
        if (ids >= 0).any():
            seen[name] = renderer.splats.means[ids[ids >= 0]]
            pixel_sizes.append((seen[name] - camera.position).norm(dim=1).median() / camera.K[0, 0])
        progress("Choosing views", (i + 1) / len(names), "")
    if not seen:
        return []

    pixels = _pixels_by_view_and_cell(list(seen.values()), _CELL_PIXELS * torch.stack(pixel_sizes).median())
    coverage = pixels.multiply(1 / pixels.max(axis=0).toarray().reshape(1, -1)).tocsr()
    return [list(seen)[i] for i in cover(coverage, pixels.sum(axis=0), count, enough)]


def cover(
    coverage: sparse.csr_array,
    importance: np.ndarray,
    count: int,
    enough: float,
    kept: float = 0.1,
    least: float = 0.0,
) -> list[int]:
    """Picks up to `count` view indices by greedy weighted set cover, stopping once a fraction `enough` is covered.

    `coverage` [V,cells] says how well each view shows each cell, from 0 to 1. `importance` [cells] weights the cells.
    A covered cell has the fraction `kept` of its weight left, because a second view of it still helps. A view
    that would gain less than `least` is not picked.
    """
    uncovered = importance.astype(float)
    chosen: list[int] = []
    for _ in range(min(count, coverage.shape[0])):
        if len(chosen) >= _MIN_VIEWS and uncovered.sum() < (1 - enough) * importance.sum():
            break
        gains = coverage @ uncovered
        gains[chosen] = -1
        if gains.max() < least:
            break
        chosen.append(int(gains.argmax()))
        uncovered *= 1 - (1 - kept) * coverage[[chosen[-1]]].toarray()[0]
    return chosen


def _pixels_by_view_and_cell(points: list[Tensor], cell_size: Tensor) -> sparse.csr_array:
    _, cells = cell_keys(torch.cat(points), cell_size).unique(return_inverse=True)
    views = np.repeat(np.arange(len(points)), [len(p) for p in points])
    return sparse.csr_array((np.ones(len(views)), (views, cells.numpy())))
