// A cheap test that most blocks fail: could this Gaussian win any of their samples?
//
// It never fails a block that the exact test would change, so it cannot change the picture. It needs no
// exponential: log2(alpha) in fixed point, read as the bits of a float, is between alpha and 1.07 alpha. And
// that is a quadratic in whole numbers, which a few additions carry from row to row. Far from the Gaussian
// they wrap around, which can only let a hopeless block through.
#pragma once
#include "tile_footprint.h"

#include "../random.h"

namespace ls {

// For the first kSamples of a group. Times kSamples, their points on the circle all fall on one.
template <int kSamples>
class Sieve {
 public:
  // Whether float32 rounds this footprint's quadratic by less than the slack. Only needles fail.
  static LS_INLINE bool suits(const TileFootprint& t) {
    return (t.s_x * t.s_x + t.s_y * t.s_y + t.r_y * t.r_y < 8.0f) & (t.s * t.s + t.r * t.r < 2e4f) &
           (t.peak < 32.0f);
  }

  LS_INLINE Sieve(const TileFootprint& t, unsigned key)
      : key_(key * kSamples),
        one_(fixed(t.peak + kSlack - t.s * t.s - t.r * t.r) + ((127u + 31u + kSamples / 2) << 23)),
        x_(fixed(-2.0f * t.s * t.s_x)),
        y_(fixed(-2.0f * (t.s * t.s_y + t.r * t.r_y))),
        xx_(fixed(-t.s_x * t.s_x)),
        xy_(fixed(-2.0f * t.s_x * t.s_y)),
        yy_(fixed(-t.s_y * t.s_y - t.r_y * t.r_y)) {
    LS_UNROLL for (int v = 0; v < kBlockVectors; ++v) {
      const Uints x = Uints(lane_columns()), y = Uints(lane_rows(v));
      curve_.vectors[v] = xx_ * (x * x) + xy_ * (x * y) + yy_ * (y * y);
    }
  }

  // `beaten` is the depth that a fragment has to be in front of, to matter to any sample of each pixel.
  LS_INLINE bool passes(unsigned block, const PerPixel<Uints>& keys, const PerPixel<Floats>& beaten,
                        Floats depth) const {
    const unsigned x = block % kBlocksAcross * kBlockSide, y = block / kBlocksAcross * kBlockSide;
    const unsigned half_x = x_ + xx_ * x + xy_ * y, half_y = y_ + yy_ * y;
    const unsigned slope_x = half_x + xx_ * x, slope_y = half_y + yy_ * y + xy_ * x;
    Uints line =
        (one_ + half_x * x + half_y * y) + slope_x * Uints(lane_columns()) + slope_y * Uints(lane_rows(0));
    Mask hope = {};
    LS_UNROLL for (int v = 0; v < kBlockVectors; ++v) {
      const Floats drawn = to_floats(Ints(draw(keys.vectors[v], key_)));
      hope |= smaller(drawn, Floats(line + curve_.vectors[v])) & (depth < beaten.vectors[v]);
      line += slope_y * (kLanes / kBlockSide);
    }
    return any(hope);
  }

 private:
  static constexpr float kSlack = 0.02f;

  static LS_INLINE unsigned fixed(float x) { return unsigned((long long)(x * 8388608.0f)); }

  const unsigned key_, one_, x_, y_, xx_, xy_, yy_;
  PerPixel<Uints> curve_;  // the quadratic terms within a block
};

}  // namespace ls
