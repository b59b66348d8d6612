// What sorted blending and its gradient share: the channels that a thread block handles, and each pixel's
// transmittance (`light`).
#pragma once
#include "cuda/walk.h"

namespace ls {

// A block takes up to kWidth neighbouring channels, and blockIdx.y says which.
template <int kWidth>
struct Channels {
  i64 total, first;
  int used;

  LS_INLINE explicit Channels(i64 total)
      : total(total), first(i64(blockIdx.y) * kWidth), used(int(min(total - first, i64(kWidth)))) {}

  // Whether the rows of `array` are aligned for float4 loads and stores.
  LS_INLINE bool aligned(const float* array) const {
    return total % 4 == 0 && reinterpret_cast<u64>(array) % sizeof(float4) == 0;
  }

  // Loads this block's channels from one row of `array` [rows,total]. Channels past the end are zero.
  LS_INLINE void load(const float* array, i64 row, float (&values)[kWidth]) const {
    const float* const from = array + row * total + first;
    if (aligned(array)) {
      LS_UNROLL for (int c = 0; c < kWidth; c += 4) {
        const float4 four = c < used ? *reinterpret_cast<const float4*>(from + c) : float4{};
        values[c] = four.x, values[c + 1] = four.y, values[c + 2] = four.z, values[c + 3] = four.w;
      }
    } else {
      LS_UNROLL for (int c = 0; c < kWidth; ++c) values[c] = c < used ? from[c] : 0.0f;
    }
  }

  LS_INLINE void store(float* array, i64 row, const float (&values)[kWidth]) const {
    float* const to = array + row * total + first;
    if (aligned(array)) {
      LS_UNROLL for (int c = 0; c < kWidth; c += 4) {
        if (c < used)
          *reinterpret_cast<float4*>(to + c) = {values[c], values[c + 1], values[c + 2], values[c + 3]};
      }
    } else {
      LS_UNROLL for (int c = 0; c < kWidth; ++c) {
        if (c < used) to[c] = values[c];
      }
    }
  }
};

// Returns a fragment's blending weight, and subtracts it from the pixel's transmittance.
LS_INLINE float absorb(float& light, float alpha) {
  const float weight = light >= kOpaque ? alpha * light : 0.0f;
  light -= weight;
  return weight;
}

// The transmittance of a lane's pixels. It implements the early termination that walk_tile needs (`settle`,
// `hides` and `hides_all_from`) for a sorted list.
struct Light {
  float light[kPerLane];
  bool all_opaque;

  LS_INLINE explicit Light(const Patch& patch) {
    LS_UNROLL for (int p = 0; p < kPerLane; ++p) light[p] = patch.in_image(p) ? 1.0f : 0.0f;
    settle();
  }

  LS_INLINE void settle() {
    bool open = false;
    LS_UNROLL for (int p = 0; p < kPerLane; ++p) open |= light[p] >= kOpaque;
    all_opaque = __ballot_sync(kAllLanes, open) == 0;
  }

  LS_INLINE bool hides(float) const { return false; }
  LS_INLINE bool hides_all_from(float) const { return all_opaque; }
};

}  // namespace ls
