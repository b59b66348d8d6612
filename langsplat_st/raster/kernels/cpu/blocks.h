// How the CPU cuts up the image. A tile, 32x32 pixels, is one thread's job. A block, 4x4 pixels, is the unit
// of vector work and of culling. A tile has 64 blocks, so any set of them is one 64-bit word.
#pragma once
#include <algorithm>
#include <cstdint>

#include "stages.h"

namespace ls {

constexpr int kBlockSide = 4, kBlockPixels = kBlockSide * kBlockSide, kBlockVectors = kBlockPixels / kLanes;
constexpr int kBlocksAcross = 8, kBlocks = kBlocksAcross * kBlocksAcross;
constexpr int kTileSide = kBlockSide * kBlocksAcross;

using Blocks = std::uint64_t;  // bit 8 * row + column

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

// A value for each pixel of a block, row by row.
template <class Vector>
struct PerPixel {
  Vector vectors[kBlockVectors];
  LS_INLINE auto at(int pixel) const { return vectors[pixel / kLanes][pixel % kLanes]; }
  LS_INLINE void set(int pixel, float value) { vectors[pixel / kLanes][pixel % kLanes] = value; }
};

struct Tile {
  int x, y;           // its first pixel
  int width, height;  // of the whole image

  // Its place among the tiles, row by row.
  LS_INLINE int index() const {
    return y / kTileSide * ((width + kTileSide - 1) / kTileSide) + x / kTileSide;
  }

  // The coordinates of the pixels in one vector of a block.
  LS_INLINE Ints xs(int block) const { return x + block % kBlocksAcross * kBlockSide + (lane_index() & 3); }
  LS_INLINE Ints ys(int block, int vector) const {
    return y + block / kBlocksAcross * kBlockSide + ((vector * kLanes + lane_index()) >> 2);
  }
  LS_INLINE Mask in_image(int block, int vector) const {
    return (xs(block) < width) & (ys(block, vector) < height);
  }

  LS_INLINE Blocks blocks_in_image() const {
    return block_columns(0, (std::min(width - x, kTileSide) - 1) / kBlockSide) &
           block_rows(0, (std::min(height - y, kTileSide) - 1) / kBlockSide);
  }

  // Calls visit(pixel of the block, pixel of the image) for the pixels of a block that are in the image.
  template <class Visit>
  LS_INLINE void for_pixels(int block, const Visit& visit) const {
    const int left = x + block % kBlocksAcross * kBlockSide, top = y + block / kBlocksAcross * kBlockSide;
    const int columns = std::min(kBlockSide, width - left), rows = std::min(kBlockSide, height - top);
    for (int row = 0; row < rows; ++row) {
      const long start = long(top + row) * width + left;
      for (int column = 0; column < columns; ++column) visit(row * kBlockSide + column, start + column);
    }
  }
};

// A Gaussian made ready for one tile.
class Stamp {
 public:
  LS_INLINE Stamp(const Footprint& g, const Tile& tile)
      : falloff_(falloff_of(g)), dx_(float(tile.x) + 0.5f - g.x), dy_(float(tile.y) + 0.5f - g.y) {}

  // The offsets from the centre of the pixels in one vector of a block.
  LS_INLINE Floats dx(unsigned block) const {
    return dx_ + float(block % kBlocksAcross * kBlockSide) + to_floats(lane_index() & 3);
  }
  LS_INLINE Floats dy(unsigned block, int vector) const {
    return dy_ + float(block / kBlocksAcross * kBlockSide) + to_floats((vector * kLanes + lane_index()) >> 2);
  }

  LS_INLINE PerPixel<Floats> alphas(unsigned block) const {
    PerPixel<Floats> result;
    LS_UNROLL for (int v = 0; v < kBlockVectors; ++v) result.vectors[v] =
        alpha_at(falloff_, dx(block), dy(block, v));
    return result;
  }

  // The blocks that the ellipse alpha >= 1/255 touches: a span for each row of blocks, a row to a lane.
  LS_INLINE Blocks coverage() const {
    const Falloff& f = falloff_;
    // The slack keeps rounding here from losing a fragment that alpha_at would keep.
    const float reach = f.peak - kLog2MinAlpha + 0.01f, row_scale = 1.0f / f.across;
    // The offset in y of the ellipse's rightmost point; the leftmost is opposite.
    const float widest = f.slope * root(reach / (f.down * (f.slope * f.slope + f.down * row_scale)));
    Blocks covered = 0;
    for (int first_row = 0; first_row < kBlocksAcross; first_row += kLanes) {
      const Floats top = dy_ + to_floats((first_row + lane_index()) * kBlockSide),
                   bottom = top + (kBlockSide - 1.0f);
      const auto nearest = [&](float dy) { return lesser(greater(broadcast(dy), top), bottom); };
      const auto room = [&](Floats dy) { return reach - f.down * dy * dy; };
      const auto edge = [&](float side) {
        const Floats dy = nearest(side * widest);
        const Floats x = f.slope * dy + side * root(greater(room(dy), broadcast(0.0f)) * row_scale) - dx_;
        // Pixel centres are at whole numbers here: round inwards to one, and then up to a boundary of blocks.
        const Floats boundary = (x + (side < 0 ? 0.999f : float(kBlockSide))) * (1.0f / kBlockSide);
        return truncate(lesser(greater(boundary, broadcast(0.0f)), broadcast(kBlocksAcross)));
      };
      const auto bit = [](Ints n) { return truncate(Floats((n + 127) << 23)); };  // SSE2 has no 1 << n
      const Ints spans = (bit(edge(1.0f)) - 1) & -bit(edge(-1.0f)) & (room(nearest(0.0f)) >= 0.0f);
      for (int lane = 0; lane < kLanes; ++lane) covered |= Blocks(spans[lane]) << 8 * (first_row + lane);
    }
    return covered;
  }

 private:
  Falloff falloff_;
  float dx_, dy_;  // from the centre to the tile's first pixel
};

}  // namespace ls
