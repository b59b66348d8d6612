"""Counts the pixels that each Gaussian contributes to each mask. Nothing is trained.

An id buffer holds, for each pixel sample, the id of the Gaussian that the stochastic rasterizer picked. That Gaussian
"wins" the sample, and its wins divided by the samples per pixel estimate its blending weight in pixels.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from scipy import sparse
from torch import Tensor

from langsplat_st.geometry import Camera
from langsplat_st.models.masks import Masks, as_sparse, boxes_of
from langsplat_st.render.renderer import Renderer

_CUT_PENALTY = 0.7  # multiplies a mask's clarity once for each picture edge that the mask touches
FREE = -1  # the source of a mask that SAM proposed by itself, from a point


@dataclass(frozen=True, eq=False)
class MaskCounts:
    """M masks, from V views, on N Gaussians. Counts are in the masks' pixels, and sizes in those of the pictures."""

    in_masks: sparse.csr_array  # [M,N]: the pixels that a Gaussian wins within a mask
    view: np.ndarray  # [M]
    place: np.ndarray  # [M]: a mask's index among those of its view
    source: np.ndarray  # [M]: FREE, or for the outline of a known segment, one of that segment's free masks
    levels: np.ndarray  # [M,3] bool
    clarity: np.ndarray  # [M]: how well a mask shows its object: sqrt(area), reduced if it is cut off
    boxes: np.ndarray  # [M,4]: x0, y0, x1, y1, where the last two are just past the mask's end
    in_views: sparse.csr_array  # [V,N]: the pixels that a Gaussian wins within the whole view
    sizes: np.ndarray  # [V,2]: each picture's width and height

    @classmethod
    def of_view(cls, gaussians: int, view: int, ids: Tensor, masks: Masks, size: Sequence[int]) -> Self:
        """The counts of one view, from its id buffers [S,H,W], and masks of that size. `gaussians` is N."""
        count, (height, width), wins = len(masks.pixels), ids.shape[1:], pixel_wins(ids, gaussians)
        flat, boxes = as_sparse(masks.pixels), boxes_of(masks.pixels).numpy()
        cuts = (boxes[:, :2] <= 1).sum(1) + (boxes[:, 2:] >= (width - 2, height - 2)).sum(1)
        scale = np.tile(np.divide(size, (width, height)), 2)
        return cls(
            in_masks=flat @ wins,
            view=np.full(count, view),
            place=np.arange(count),
            source=np.full(count, FREE),
            levels=masks.levels.numpy(),
            clarity=scale[0] * np.sqrt(np.diff(flat.indptr)) * _CUT_PENALTY**cuts,
            boxes=((boxes + np.array([0, 0, 1, 1])) * scale).round().astype(int),
            in_views=sparse.csr_array(
                np.bincount(wins.indices, wins.data, gaussians).astype(np.float32)[None]
            ),
            sizes=np.array([size]),
        )

    @classmethod
    def seen(cls, renderer: Renderer, view: int, camera: Camera, masks: Masks, spp: int) -> Self:
        """The counts of one view, whose masks may be smaller than its camera's picture."""
        ids = renderer.ids(camera.resized(masks.pixels.shape[2], masks.pixels.shape[1]), spp, seed=view).cpu()
        return cls.of_view(len(renderer.splats), view, ids, masks, (camera.width, camera.height))

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        columns = zip(*([getattr(part, field.name) for field in fields(cls)] for part in parts), strict=True)
        stacked: list = [
            sparse.vstack(c, "csr") if sparse.issparse(c[0]) else np.concatenate(c) for c in columns
        ]
        return cls(*stacked)

    def picked(self, masks: np.ndarray) -> Self:
        """The same views with only these masks."""
        return replace(self, **{field.name: getattr(self, field.name)[masks] for field in fields(self)[:-2]})

    def without_views(self) -> Self:
        """Only the masks, for joining to counts that have their views already."""
        return replace(self, in_views=self.in_views[:0], sizes=self.sizes[:0])


def pixel_wins(ids: Tensor, gaussians: int) -> sparse.csr_array:
    """[H*W,N]: the fraction of each pixel's samples, in id buffers [S,H,W], that each Gaussian wins."""
    winners = ids.flatten(1).T.contiguous().flatten().numpy()
    ends = np.arange(0, len(winners) + 1, len(ids), dtype=np.int32)
    weights = (winners >= 0) * np.float32(1 / len(ids))
    return sparse.csr_array((weights, winners.clip(min=0).astype(np.int32), ends), (len(ends) - 1, gaussians))
