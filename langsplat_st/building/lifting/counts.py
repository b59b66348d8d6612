"""Counts the pixels that each Gaussian contributes to each mask. Nothing is trained.

An id buffer holds, for each pixel sample, the id of the Gaussian that the stochastic rasterizer picked. That Gaussian
"wins" the sample, and its wins divided by the samples per pixel estimate its blending weight in pixels.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from torch import Tensor

from langsplat_st.models.masks import Masks, boxes_of

_CUT_PENALTY = 0.7  # multiplies a mask's clarity once for each picture edge that the mask touches


@dataclass(frozen=True, eq=False)
class MaskCounts:
    """M masks, from V views, on N Gaussians."""

    in_masks: sparse.csr_array  # [M,N]: the pixels that a Gaussian wins within a mask
    in_views: sparse.csr_array  # [V,N]: the pixels that a Gaussian wins within the whole view
    view: np.ndarray  # [M]
    place: np.ndarray  # [M]: a mask's index among those of its view
    levels: np.ndarray  # [M,3] bool
    clarity: np.ndarray  # [M]: how well a mask shows its object: sqrt(area), reduced if it is cut off
    boxes: np.ndarray  # [M,4]: x0, y0, x1, y1, where the last two are just past the mask's end
    sizes: np.ndarray  # [V,2]: each view's width and height

    @classmethod
    def count(cls, gaussians: int, views: Iterable[tuple[Tensor, Masks]]) -> "MaskCounts":
        """Counts over `views`, each a pair of id buffers [S,H,W] and masks. `gaussians` is N."""
        in_masks, in_views, view, place, levels, clarity = [_pixels_won([], gaussians)], [], [], [], [], []
        extents, sizes = [], []
        for index, (ids, masks) in enumerate(views):
            in_views.append(_pixels_won([ids.flatten(1)], gaussians))
            in_masks.append(_pixels_won((ids[:, mask] for mask in masks.pixels), gaussians))
            view.append(np.full(len(masks.pixels), index))
            place.append(np.arange(len(masks.pixels)))
            levels.append(masks.levels.numpy())
            boxes, (height, width) = boxes_of(masks.pixels).numpy(), ids.shape[1:]
            cuts = (boxes[:, :2] <= 1).sum(1) + (boxes[:, 2:] >= (width - 2, height - 2)).sum(1)
            clarity.append(np.sqrt(masks.pixels.numpy().sum((1, 2))) * _CUT_PENALTY**cuts)
            extents.append(boxes + np.array([0, 0, 1, 1]))
            sizes.append([[width, height]])
        stacked = (sparse.vstack(rows, format="csr") for rows in (in_masks, in_views))
        return cls(*stacked, *map(np.concatenate, (view, place, levels, clarity, extents, sizes)))


def _pixels_won(regions: Iterable[Tensor], gaussians: int) -> sparse.csr_array:
    """[regions,N]: the pixels that each Gaussian wins in each region. A region is given as its ids [S,pixels]."""
    columns, values, ends = [np.empty(0, np.int32)], [np.empty(0, np.float32)], [0]
    for ids in regions:
        winners, wins = np.unique(ids[ids >= 0].numpy(), return_counts=True)
        columns.append(winners)
        values.append((wins / len(ids)).astype(np.float32))
        ends.append(ends[-1] + len(winners))
    return sparse.csr_array(
        (np.concatenate(values), np.concatenate(columns), np.array(ends, np.int32)),
        (len(ends) - 1, gaussians),
    )
