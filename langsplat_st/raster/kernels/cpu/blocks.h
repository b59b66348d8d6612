// How the CPU cuts up the image. A tile, 32x32 pixels, is one thread's job. A block, 4x4 pixels, is the unit
// of vector work and of culling. A tile has 64 blocks, so any set of them is one 64-bit word, with a
// block at bit 8 * row + column.
#pragma once
#include <algorithm>

#include "stages.h"

namespace ls {

constexpr int kBlockSide = 4, kBlockPixels = kBlockSide * kBlockSide, kBlockVectors = kBlockPixels / kLanes;
constexpr int kBlocksAcross = 8, kBlocks = kBlocksAcross * kBlocksAcross;
constexpr int kTileSide = kBlockSide * kBlocksAcross;

// The blocks in columns [first, last] of every row, and those in rows [first, last].
LS_INLINE Blocks block_columns(int first, int last) {
  return ((2u << last) - (1u << first)) * 0x0101010101010101u;
}
LS_INLINE Blocks block_rows(int first, int last) {
  return (~Blocks{0} << 8 * first) & (~Blocks{0} >> 8 * (7 - last));
}

template <class Visit>
LS_INLINE void for_blocks(Blocks blocks, const Visit& visit) {
  for (; blocks; blocks &= blocks - 1) visit(__builtin_ctzll(blocks));
}

// The column and row, within a block, of each lane of one of the block's vectors.
LS_INLINE Ints lane_columns() { return lane_index() & 3; }
LS_INLINE Ints lane_rows(int vector) { return (vector * kLanes + lane_index()) >> 2; }

// A value for each pixel of a block, row by row.
template <class Vector>
struct PerPixel {
  Vector vectors[kBlockVectors];
  LS_INLINE auto at(int pixel) const { return vectors[pixel / kLanes][pixel % kLanes]; }
  LS_INLINE void set(int pixel, float value) { vectors[pixel / kLanes][pixel % kLanes] = value; }
};

struct Tile {
  int x, y;           // the top-left pixel
  int width, height;  // of the whole image

  // The tile's index in row-major order.
  LS_INLINE int index() const {
    return y / kTileSide * ((width + kTileSide - 1) / kTileSide) + x / kTileSide;
  }

  // The coordinates of the pixels in one vector of a block.
  LS_INLINE Ints xs(int block) const { return x + block % kBlocksAcross * kBlockSide + lane_columns(); }
  LS_INLINE Ints ys(int block, int vector) const {
    return y + block / kBlocksAcross * kBlockSide + lane_rows(vector);
  }
  LS_INLINE Mask in_image(int block, int vector) const {
    return (xs(block) < width) & (ys(block, vector) < height);
  }

  LS_INLINE Blocks blocks_in_image() const {
    return block_columns(0, (std::min(width - x, kTileSide) - 1) / kBlockSide) &
           block_rows(0, (std::min(height - y, kTileSide) - 1) / kBlockSide);
  }

  // Copies a block's values from an image [H,W], or to one. Pixels outside the image are left as they are.
  LS_INLINE void read(int block, const int* image, PerPixel<Ints>& values) const {
    for_rows(block, [&](int local, long pixel, auto bytes) {
      std::memcpy(reinterpret_cast<char*>(&values) + sizeof(int) * local, image + pixel, bytes);
    });
  }
  LS_INLINE void write(int block, const PerPixel<Ints>& values, int* image) const {
    for_rows(block, [&](int local, long pixel, auto bytes) {
      std::memcpy(image + pixel, reinterpret_cast<const char*>(&values) + sizeof(int) * local, bytes);
    });
  }

  template <class Visit>
  LS_INLINE void for_rows(int block, const Visit& visit) const {
    const int left = x + block % kBlocksAcross * kBlockSide, top = y + block / kBlocksAcross * kBlockSide;
    const int columns = std::min(kBlockSide, width - left), rows = std::min(kBlockSide, height - top);
    for (int row = 0; row < rows; ++row) {
      const long start = long(top + row) * width + left;
      if (columns == kBlockSide)  // a constant size makes the copy one instruction
        visit(row * kBlockSide, start, sizeof(int) * kBlockSide);
      else
        visit(row * kBlockSide, start, sizeof(int) * columns);
    }
  }

  // Calls visit(pixel of the block, pixel of the image) for the pixels of a block that are in the image.
  template <class Visit>
  LS_INLINE void for_pixels(int block, const Visit& visit) const {
    const int left = x + block % kBlocksAcross * kBlockSide, top = y + block / kBlocksAcross * kBlockSide;
    const int columns = std::min(kBlockSide, width - left), rows = std::min(kBlockSide, height - top);
    for (int row = 0; row < rows; ++row) {
      const long start = long(top + row) * width + left;
      LS_UNROLL for (int column = 0; column < kBlockSide; ++column) {
        if (column < columns) visit(row * kBlockSide + column, start + column);
      }
    }
  }
};

}  // namespace ls
