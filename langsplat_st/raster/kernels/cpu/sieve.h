// A cheap, conservative culling test: could this Gaussian win any sample in this block? Most blocks fail.
//
// The test never rejects a block that the exact test would change, so it cannot change the image. It bounds
// alpha without an exponential: log2(alpha) in fixed point, reinterpreted as the bits of a float, lies
// between alpha and 1.07 alpha. In fixed point, log2(alpha) is an integer quadratic of the pixel's position,
// so a few additions step it from row to row. Far from the Gaussian the integers wrap around, which can only
// pass a block that could have been rejected.
#pragma once
#include "tile_footprint.h"

#include "../random.h"

namespace ls {

// Tests the first kSamples samples of a group at once. Their draws are 1 / kSamples of a turn apart (see
// random.h), so multiplying by kSamples maps them all to one value, which is compared with kSamples * alpha.
template <int kSamples>
class Sieve {
 public:
  // Whether the float32 rounding error of this footprint's quadratic is below kSlack, so that the test is
  // safe. Only very long, thin Gaussians fail.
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

  // Whether any pixel passes. `cutoff` is, for each pixel, the greatest depth at which a fragment can change
  // any of its samples.
  LS_INLINE bool passes(unsigned block, const PerPixel<Uints>& keys, const PerPixel<Floats>& cutoff,
                        Floats depth) const {
    const PerPixel<Mask> passed = tested(block, keys);
    Mask may_win = {};
    LS_UNROLL for (int v = 0; v < kBlockVectors; ++v) may_win |=
        passed.vectors[v] & (depth <= cutoff.vectors[v]);
    return any(may_win);
  }

  // The pixels at which a sample may accept the Gaussian.
  LS_INLINE Nibbles pixels(unsigned block, const PerPixel<Uints>& keys) const {
    return nibbles_of(bytes_of(tested(block, keys).vectors));
  }

 private:
  LS_INLINE PerPixel<Mask> tested(unsigned block, const PerPixel<Uints>& keys) const {
    const unsigned x = block % kBlocksAcross * kBlockSide, y = block / kBlocksAcross * kBlockSide;
    const unsigned half_x = x_ + xx_ * x + xy_ * y, half_y = y_ + yy_ * y;
    const unsigned slope_x = half_x + xx_ * x, slope_y = half_y + yy_ * y + xy_ * x;
    Uints line =
        (one_ + half_x * x + half_y * y) + slope_x * Uints(lane_columns()) + slope_y * Uints(lane_rows(0));
    PerPixel<Mask> passed;
    LS_UNROLL for (int v = 0; v < kBlockVectors; ++v) {
      const Floats drawn = to_floats(Ints(draw(keys.vectors[v], key_)));
      passed.vectors[v] = smaller(drawn, Floats(line + curve_.vectors[v]));
      line += slope_y * (kLanes / kBlockSide);
    }
    return passed;
  }

  static constexpr float kSlack = 0.02f;

  static LS_INLINE unsigned fixed(float x) { return unsigned((long long)(x * 8388608.0f)); }

  const unsigned key_, one_, x_, y_, xx_, xy_, yy_;
  PerPixel<Uints> curve_;  // the quadratic terms within a block
};

}  // namespace ls
