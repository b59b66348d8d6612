// A Gaussian's footprint in the coordinates of one tile, for evaluating alpha and coverage by block.
#pragma once
#include "blocks.h"

namespace ls {

// Each block's offset within its tile. A table of floats keeps integer conversions off the vector units.
struct Corners {
  float x[kBlocks], y[kBlocks];
  constexpr Corners() : x(), y() {
    for (int block = 0; block < kBlocks; ++block) {
      x[block] = float(block % kBlocksAcross * kBlockSide);
      y[block] = float(block / kBlocksAcross * kBlockSide);
    }
  }
};
constexpr Corners kCorners;

// In the tile's pixels (x, y), log2(alpha) = peak - (s + s_x x + s_y y)^2 - (r + r_y y)^2.
struct TileFootprint {
  float peak, s, s_x, s_y, r, r_y;
  float first_dx, first_dy;  // from the Gaussian's centre to the tile's first pixel

  TileFootprint() = default;
  LS_INLINE TileFootprint(const Footprint& g, const Tile& tile)
      : first_dx(float(tile.x) + 0.5f - g.x), first_dy(float(tile.y) + 0.5f - g.y) {
    const Falloff f = falloff_of(g);
    peak = f.peak;
    s = f.across * (first_dx - f.slope * first_dy), s_x = f.across, s_y = -f.across * f.slope;
    r = f.down * first_dy, r_y = f.down;
  }

  // The offsets from the Gaussian's centre to the pixels in one vector of a block.
  LS_INLINE Floats dx(int block) const { return first_dx + to_floats(lane_columns()) + kCorners.x[block]; }
  LS_INLINE Floats dy(int block, int vector) const {
    return first_dy + to_floats(lane_rows(vector)) + kCorners.y[block];
  }

  LS_INLINE PerPixel<Floats> alphas(int block) const {
    const Floats x = broadcast(kCorners.x[block]), y = broadcast(kCorners.y[block]);
    const Floats down = (r + r_y * to_floats(lane_columns())) + r_y * y;  // a row of the block to a lane
    const Floats row_peaks = peak - down * down;
    Floats across = (s + s_x * to_floats(lane_columns()) + s_y * to_floats(lane_rows(0))) + s_x * x + s_y * y;
    PerPixel<Floats> result;
    LS_UNROLL for (int v = 0; v < kBlockVectors; ++v) {
      Floats row_peak;
      LS_UNROLL for (int lane = 0; lane < kLanes; ++lane) row_peak[lane] = row_peaks[lane_rows(v)[lane]];
      result.vectors[v] = alpha_of(row_peak - across * across);
      across += s_y * (kLanes / kBlockSide);
    }
    return result;
  }

  // The ellipse alpha >= 1/255, in blocks. With down = r + r_y y, its edges are at
  // x = middle + lean * down +- scale * sqrt(reach - down^2), and its rightmost point has down = widest.
  struct Ellipse {
    float reach, scale, lean, middle, widest;
  };

  LS_INLINE Ellipse ellipse() const {
    // The slack keeps rounding here from losing a fragment that `alphas` would keep.
    const float reach = peak - kLog2MinAlpha + 0.01f, tilt = -s_y / r_y, scale = (1.0f / kBlockSide) / s_x;
    return {reach, scale, tilt * scale, -first_dx * (1.0f / kBlockSide),
            tilt * root(reach / (tilt * tilt + 1.0f))};
  }

  LS_INLINE Blocks coverage() const { return coverage(ellipse()); }

  // The blocks that the ellipse touches. Each lane computes the span of one row of blocks.
  LS_INLINE Blocks coverage(const Ellipse& e) const {
    const float reach = e.reach, scale = e.scale, lean = e.lean, middle = e.middle, widest = e.widest;
    Blocks covered = 0;
    LS_UNROLL for (int first_row = 0; first_row < kBlocksAcross; first_row += kLanes) {
      const Floats top = r + r_y * to_floats((first_row + lane_index()) * kBlockSide);
      const Floats bottom = top + r_y * (kBlockSide - 1.0f);
      const auto nearest = [&](float down) { return lesser(greater(broadcast(down), top), bottom); };
      const auto room = [&](Floats down) { return reach - down * down; };
      const auto edge = [&](float side) {
        const Floats down = nearest(side * widest);
        // Pixel centres are at integers here. Round inwards to a pixel centre, then up to a block boundary.
        const Floats boundary = (middle + (side < 0 ? 0.999f / kBlockSide : 1.0f)) + lean * down +
                                (side * scale) * root_or_more(greater(room(down), broadcast(1e-30f)));
        return ones_from(truncate(lesser(greater(boundary, broadcast(0.0f)), broadcast(kBlocksAcross))));
      };
      const Ints spans = ~edge(1.0f) & edge(-1.0f) & (room(nearest(0.0f)) >= 0.0f);
      covered |= low_bytes(spans) << 8 * first_row;
    }
    return covered;
  }
};

}  // namespace ls
