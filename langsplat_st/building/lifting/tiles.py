"""Plans the passes of the image model, so that one pass over a tile of a picture embeds many masks.

The idea of pooling a region from a shared pass is TextRegion's (Xiao et al. 2025).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from langsplat_st.building.lifting.counts import MaskCounts
from langsplat_st.building.lifting.measuring import Segment
from langsplat_st.models.regions import Tile

_SCALE, _LEAST_SIDE = 2.2, 64  # a tile's side: as a multiple of its mask's longer side, and in pixels
_SHOWN_ENOUGH = (
    0.7  # a segment needs no tile of its own if another shows it at this fraction of its best size
)
_LEAST_SHARE = (
    1 / 7
)  # of a tile's side: a smaller mask covers too few of the model's patches to be embedded from it


class TilePlan(NamedTuple):
    tiles: list[list[Tile]]  # for each view
    segments: Tensor  # [R]: the segment of each mask of each tile, in that order
    weights: Tensor  # [R]

    def table(self, rows: Tensor) -> Tensor:
        """Each segment's embedding [S,D]: the weighted mean of its `rows` [R,D]."""
        sums = torch.zeros(int(self.segments.max()) + 1, rows.shape[1])
        return normalize(sums.index_add_(0, self.segments, rows * self.weights[:, None]))


def plan_tiles(counts: MaskCounts, segments: Sequence[Segment], own_scale: float | None) -> TilePlan:
    """Gives each segment, from the largest down, a tile around its best mask unless an earlier tile shows it well.

    A model that cannot pool needs a tile for every segment. `own_scale` asks for that, and gives the tiles' size.
    """
    boxes, sides = counts.boxes, (counts.boxes[:, 2:] - counts.boxes[:, :2]).max(1)
    segment_of = np.full(len(sides), -1)
    for index, segment in enumerate(segments):
        segment_of[segment.masks] = index
    in_view = [np.flatnonzero((counts.view == view) & (segment_of >= 0)) for view in range(len(counts.sizes))]
    planned: list[list[tuple[np.ndarray, np.ndarray]]] = [[] for _ in counts.sizes]
    shown = np.zeros(len(segments))
    for mask in sorted((segment.masks[0] for segment in segments), key=lambda mask: -sides[mask]):
        if shown[segment_of[mask]] >= _SHOWN_ENOUGH * sides[mask]:
            continue
        view = counts.view[mask]
        side = round(own_scale * sides[mask]) if own_scale else max(_LEAST_SIDE, round(_SCALE * sides[mask]))
        size = np.minimum(side, counts.sizes[view])
        corner = ((boxes[mask, :2] + boxes[mask, 2:] - size) // 2).clip(0, counts.sizes[view] - size)
        others = in_view[view][:0] if own_scale else in_view[view]
        is_inside = ((boxes[others, :2] >= corner) & (boxes[others, 2:] <= corner + size)).all(1)
        masks = np.union1d(others[is_inside & (sides[others] >= _LEAST_SHARE * size.max())], [mask])
        np.maximum.at(shown, segment_of[masks], sides[masks])
        planned[view].append((np.concatenate([corner, corner + size]), masks))

    tiles = [
        [Tile(tuple(box.tolist()), counts.place[masks].tolist()) for box, masks in view] for view in planned
    ]
    every = [tile for view in planned for tile in view]
    # A mask counts for more if it is large in the photo, and if it fills much of the tile.
    weights = [sides[masks] * np.sqrt(sides[masks] / (box[2:] - box[:2]).max()) for box, masks in every]
    owners = segment_of[np.concatenate([masks for _, masks in every])]
    return TilePlan(tiles, torch.from_numpy(owners), torch.from_numpy(np.concatenate(weights)).float())
