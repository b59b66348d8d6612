"""Builds one camera's near-to-far list of Gaussians for the tile kernels. kernels/cuda/lists.h has the layout."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from langsplat_st.raster import checks
from langsplat_st.raster.cuda.launching import Launch, as_words, blocks_for
from langsplat_st.raster.stages import Order, Screen

# As in kernels/cuda/lists.h.
_TILE_WIDTH, _TILE_HEIGHT, _CHUNK, _SLABS, _RECORD_WORDS = 32, 16, 128, 65_536, 8
_WARP = 32


class Frame(NamedTuple):
    """The list and the image's size: the first arguments of every kernel that works on tiles."""

    length: Tensor  # [1]: how many Gaussians are listed
    records: Tensor  # [N,8]
    lines: Tensor  # [columns + rows, stride, 4]: a bitset over the list for each column and row of tiles
    summaries: Tensor  # [tiles, words]: a bitset over the chunks for each tile
    stride: int
    width: int
    height: int

    @property
    def tiles(self) -> int:
        return self.summaries.shape[0]


def listed(launch: Launch, screen: Screen, order: Order, width: int, height: int, exact: bool) -> Frame:
    """With `exact`, the list is sorted by the centres' depths. Otherwise it is only bucketed into depth slabs."""
    count, new = screen.radii.shape[0], screen.radii.new_empty
    stride = -(-count // _CHUNK)
    columns, rows = tiling(width, height)
    shapes = (columns + rows, stride, _CHUNK // 32), (columns * rows, -(-stride // 32))
    checks.fits_in_memory((sum(map(math.prod, shapes)),), screen.radii.device)
    bitsets = new(shapes[0]), screen.radii.new_zeros(shapes[1])
    frame = Frame(new(1), new(count, _RECORD_WORDS), *bitsets, stride, width, height)

    ids, blocks, seen = new(count), blocks_for(count + 1), (*screen, width, height)
    if exact:
        keys = new(count)
        launch("lists.write_keys", blocks, 1, (count, *seen, keys))
        keys, order_of_ids = keys.sort(stable=True)
        launch("lists.place_by_key", blocks, 1, (count, keys, as_words(order_of_ids), ids, frame.length))
    else:
        counts, tickets = screen.radii.new_zeros(_SLABS), new(count, 2)
        launch("lists.count_slabs", blocks, 1, (count, *seen, *order, counts, tickets))
        ends = counts.cumsum(0, dtype=torch.int32)
        launch("lists.place_by_slab", blocks, 1, (count, tickets, ends, ids, frame.length))
    if count:
        arguments = (frame.length, ids, *seen, *order, frame.records, *bitsets, stride)
        launch("lists.mark_lines", blocks_for(stride * _WARP), 1, arguments)
    return frame


def tiling(width: int, height: int) -> tuple[int, int]:
    """The columns and rows of tiles."""
    return -(-width // _TILE_WIDTH), -(-height // _TILE_HEIGHT)
