// A block's alphas with half of the exponentials, where a vector holds one row of the block.
//
// log2(alpha) is quadratic. So from row to row, alpha changes by a ratio, and that ratio by a constant
// factor.
#pragma once
#include "tile_footprint.h"

namespace ls {

class RowSteps {
 public:
  LS_INLINE explicit RowSteps(const TileFootprint& t)
      : t_(t),
        bend_(t.s_y * t.s_y + t.r_y * t.r_y),
        factor_(pow2(broadcast(-2.0f * bend_))),
        // A steeper Gaussian could underflow in the first row of a block that it covers.
        suits_(kBlockVectors == kBlockSide && bend_ + t.s_x * t.s_x < 2.0f && t.peak < 1.0f) {}

  // Only for blocks of the footprint's coverage.
  LS_INLINE PerPixel<Floats> alphas(int block) const {
    if (!suits_) return t_.alphas(block);
    const float x = kCorners.x[block], y = kCorners.y[block], down = t_.r + t_.r_y * y;
    const Floats across =
        (t_.s + t_.s_x * to_floats(lane_columns())) + t_.s_x * broadcast(x) + t_.s_y * broadcast(y);
    Floats alpha = pow2((t_.peak - down * down) - across * across);
    Floats ratio = pow2((-bend_ - 2.0f * t_.r_y * down) - (2.0f * t_.s_y) * across);
    PerPixel<Floats> result;
    LS_UNROLL for (int v = 0; v < kBlockVectors; ++v) {
      result.vectors[v] = select(alpha >= 1.0f / 255.0f, lesser(alpha, broadcast(0.99f)), Floats{});
      alpha *= ratio, ratio *= factor_;
    }
    return result;
  }

 private:
  const TileFootprint t_;
  const float bend_;
  const Floats factor_;
  const bool suits_;
};

}  // namespace ls
