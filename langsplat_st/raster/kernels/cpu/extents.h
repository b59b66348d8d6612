// The part of the image that a Gaussian, or a chunk of them, may touch.
#pragma once
#include "blocks.h"

namespace ls {

struct Extent {
  float depth;
  unsigned id;
  std::uint16_t left, right, top, bottom;  // the first and last blocks of its bounding box

  // `edges` are the box's left, right, top and bottom, in pixels. Returns whether it has any pixel.
  LS_INLINE bool set_box(Floats edges, int width, int height) {
    // The same as box_of, with one edge per lane.
    const Floats size = {float(width), float(width), float(height), float(height)};
    const Ints box = truncate(lesser(greater(edges + 0.5f, Floats{}), size));
    const Ints blocks = (box - Ints{0, 1, 0, 1}) >> 2;
    left = blocks[0], right = blocks[1], top = blocks[2], bottom = blocks[3];
    return (box[0] < box[1]) & (box[2] < box[3]);
  }

  // Its blocks in one of the tiles that it touches.
  LS_INLINE Blocks blocks_in(int row, int column) const {
    const int x = column * kBlocksAcross, y = row * kBlocksAcross;
    return block_rows(std::max(top - y, 0), std::min(bottom - y, kBlocksAcross - 1)) &
           block_columns(std::max(left - x, 0), std::min(right - x, kBlocksAcross - 1));
  }

  // `open` has a set of blocks for each tile, in rows of `columns`.
  LS_INLINE bool touches(const Blocks* open, int columns) const {
    for (int row = top / kBlocksAcross; row <= bottom / kBlocksAcross; ++row) {
      for (int column = left / kBlocksAcross; column <= right / kBlocksAcross; ++column) {
        if (open[row * columns + column] & blocks_in(row, column)) return true;
      }
    }
    return false;
  }
};

LS_INLINE int tiles_along(int pixels) { return (pixels + kTileSide - 1) / kTileSide; }

}  // namespace ls
