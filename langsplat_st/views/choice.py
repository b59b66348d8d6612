"""Chooses a few views that between them show what the whole capture shows."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from langsplat_st.geometry import Camera
from langsplat_st.geometry.grids import cell_keys
from langsplat_st.render.renderer import Renderer
from langsplat_st.support.progress import Progress

_CANDIDATES = 200  # more views than this are thinned out evenly; neighbours in a capture are much alike
_FEWEST = 8  # that stop for having covered enough: a thing seen from one side only has no back
_SIDE = 128  # of the id buffers that the choice is made on
_CELL_PIXELS = 3  # how wide a cell of space looks in them, at the usual distance


def choose_views(
    renderer: Renderer, cameras: dict[str, Camera], count: int, enough: float, progress: Progress
) -> list[str]:
    """Up to `count` names, the most useful first; fewer, if they cover a share `enough` of the scene.

    Space is cut into cells. A cell matters by how much of the capture is spent on it, and a view covers it
    by how large it shows it, against the view that shows it largest. A view of nothing is never chosen.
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


def cover(coverage: sparse.csr_array, importance: np.ndarray, count: int, enough: float) -> list[int]:
    """Up to `count` views, greedily. `coverage` [V,cells] is how well each shows each cell, from 0 to 1."""
    wanted = importance.astype(float)
    chosen: list[int] = []
    for _ in range(min(count, coverage.shape[0])):
        if len(chosen) >= _FEWEST and wanted.sum() < (1 - enough) * importance.sum():
            break
        gains = coverage @ wanted
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        wanted *= 1 - 0.9 * coverage[[chosen[-1]]].toarray()[0]  # a second look is still worth a little
    return chosen


def _pixels_by_view_and_cell(points: list[Tensor], cell_size: Tensor) -> sparse.csr_array:
    _, cells = cell_keys(torch.cat(points), cell_size).unique(return_inverse=True)
    views = np.repeat(np.arange(len(points)), [len(p) for p in points])
    return sparse.csr_array((np.ones(len(views)), (views, cells.numpy())))
