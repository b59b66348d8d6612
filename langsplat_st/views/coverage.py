"""Measures how well candidate cameras see a scene's detail, on a grid of cells.

Training puts Gaussians where there is detail, so a cell with more of them matters more, and needs more pixels.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from langsplat_st.geometry import Camera, Splats
from langsplat_st.geometry.grids import cell_keys
from langsplat_st.render.renderer import Renderer
from langsplat_st.support.progress import Progress
from langsplat_st.views.choice import cover
from langsplat_st.views.outline import Outline
from langsplat_st.views.walk import Walk

_SIDE = 128  # the longer side, in pixels, of the id buffers that coverage is measured with
_CELL_PIXELS = 4  # a cell's width in those buffers, at the median viewing distance
_CELLS_PER_EYE = 6  # in a place, cells are sized by the eye height instead
_ENOUGH_PIXELS = 24  # no cell of a place needs more. It has about this many from two eye heights away.
# A Gaussian wider than this fraction of the image counts as blurry. That happens far from the training cameras.
_BLURRY_WIDTH = 0.01
# In a place, people ask for things. These are the weights of the ground, of walls and of what is overhead.
_GROUND, _WALL, _OVERHEAD = 0.12, 0.25, 0.05
# What a second view of a cell of a place is worth. Things are told apart from several sides.
_SECOND_VIEW = 0.25
_SEEN = 0.1  # a cell counts as seen once it has this fraction of the pixels that it needs


def sharpness(splats: Splats, camera: Camera, ids: Tensor) -> float:
    """From 0 to 1: how small the Gaussians are that a camera's pixels show. `ids` has one for each pixel."""
    sides = (
        (splats.means[ids] - camera.position).norm(dim=1) * max(camera.width, camera.height) / camera.K[0, 0]
    )
    return float((1 / (1 + splats.scales[ids].amax(1) / (_BLURRY_WIDTH * sides))).mean().nan_to_num())


class Coverage:
    def __init__(
        self,
        renderer: Renderer,
        cameras: Sequence[Camera],
        outline: Outline,
        is_wanted: Tensor,
        walk: Walk | None,
        progress: Progress,
    ) -> None:
        """`is_wanted` says which of the outline's `means` should be seen."""
        means = renderer.splats.means
        seen, sharp, pixel_sizes = [], [], []
        for i, camera in enumerate(cameras):
            small = camera.reduced(_SIDE)
            ids = renderer.ids(small, spp=1, seed=0).cpu()
            ids = ids[ids >= 0]
            pixel = (means[ids] - camera.position).norm(dim=1) / small.K[0, 0]
            sharp.append(sharpness(renderer.splats, camera, ids))
            pixel_sizes.append(pixel.median())
            seen.append(ids)
            progress("Planning views", (i + 1) / len(cameras), "")
        self.gaussians_seen = np.array([len(ids.unique()) for ids in seen])
        self.pixels_filled = np.array([len(ids) for ids in seen])
        self.sees_something = self.gaussians_seen > 0

        place = walk if walk and walk.is_whole_place else None
        usual_pixel = float(torch.stack(pixel_sizes).nanmedian().nan_to_num(outline.cell))
        size = place.eye_height / _CELLS_PER_EYE if place else _CELL_PIXELS * usual_pixel
        self._points = outline.means[is_wanted]
        keys, self._cells, counts = cell_keys(self._points - outline.centre, size).unique(
            return_inverse=True, return_counts=True
        )
        own = cell_keys((means - outline.centre).nan_to_num(), size)
        index = torch.searchsorted(keys, own).clamp(max=len(keys) - 1)
        index[keys[index] != own] = len(keys)  # one more column takes the Gaussians that are in no cell
        rows = [
            sparse.csr_array(index[ids].bincount(minlength=len(keys) + 1)[None, :-1].float()) for ids in seen
        ]
        pixels = sparse.vstack(rows, format="csr")

        detail = counts.numpy() * len(means) / len(outline.means)
        needed = np.minimum(
            detail, _ENOUGH_PIXELS if place else pixels.max(axis=0).toarray().ravel().clip(min=1)
        )
        self._shown = pixels.multiply(1 / needed[None]).tocsr().minimum(1)
        self._quality = np.minimum(np.array(sharp) / np.quantile(sharp, 0.9).clip(min=1e-9), 1)[:, None]
        if place:
            weights = torch.where(place.is_wall, _WALL, 1.0).where(place.heights > 0.1, _GROUND)
            weights = weights.where(place.heights < 1.4, _OVERHEAD)[is_wanted]
            mean_weights = (self._cells.bincount(weights) / counts).numpy()
            self._importance, self._detail, self._kept = (
                detail**0.7 * mean_weights,
                detail * mean_weights,
                _SECOND_VIEW,
            )
        else:  # these cameras may be anywhere, so sharpness alone has to keep them near the photos
            self._importance, self._detail, self._kept, self._quality = needed, detail, 0.1, self._quality**3

    def choose(self, count: int, enough: float) -> list[int]:
        """The indices of up to `count` cameras. Fewer, if they cover the fraction `enough` of what any camera can."""
        well_shown = self._shown.multiply(self._quality).tocsr()
        can_be_seen = self._shown.max(axis=0).toarray().ravel() > _SEEN
        return cover(well_shown, self._importance * can_be_seen, count, enough, self._kept)

    def of(self, chosen: Sequence[int]) -> tuple[float, Tensor]:
        """The fraction of the detail that some cameras see, and the positions [P,3] of Gaussians that they miss."""
        is_seen = self._shown[np.array(chosen)].sum(axis=0) > _SEEN
        return float(self._detail[is_seen].sum() / self._detail.sum()), self._points[
            ~torch.from_numpy(is_seen)[self._cells]
        ]
