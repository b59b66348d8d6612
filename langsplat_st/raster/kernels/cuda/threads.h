// What every CUDA kernel shares: the shape of a block, and operations across the 32 lanes of a warp.
//
// The launcher passes every integer as 64 bits, and starts every kernel with kThreads threads to a block.
#pragma once
#include "cuda/scalar.h"

#include "fragment.h"

#define LS_KERNEL extern "C" __global__ void

namespace ls {

using i64 = long long;
using u64 = unsigned long long;

constexpr int kThreads = 256, kWarp = 32, kWarps = kThreads / kWarp;
constexpr unsigned kAllLanes = 0xFFFFFFFFu;

LS_INLINE i64 thread_index() { return i64(blockIdx.x) * kThreads + threadIdx.x; }
LS_INLINE int lane_index() { return threadIdx.x % kWarp; }

// A footprint in an array that the rasterizer allocates. The alignment lets a load or store take two
// instructions instead of eight.
struct alignas(16) StoredFootprint : Footprint {};

// The whole warp must call each of the functions below.

LS_INLINE unsigned warp_max(unsigned x) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(kAllLanes, x);
#else
  LS_UNROLL for (int step = kWarp / 2; step > 0; step /= 2) x = max(x, __shfl_xor_sync(kAllLanes, x, step));
  return x;
#endif
}

// Whether no lower lane has the same value.
LS_INLINE bool is_first_in_warp(int x) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
  bool is_first = true;
  for (int lane = 0; lane < kWarp; ++lane)
    is_first &= __shfl_sync(kAllLanes, x, lane) != x || lane >= lane_index();
  return is_first;
#else
  return __ffs(__match_any_sync(kAllLanes, x)) - 1 == lane_index();
#endif
}

// The inclusive prefix sum over the warp's lanes.
LS_INLINE int warp_running_sum(int x) {
  LS_UNROLL for (int step = 1; step < kWarp; step *= 2) {
    const int before = __shfl_up_sync(kAllLanes, x, step);
    if (lane_index() >= step) x += before;
  }
  return x;
}

// Transposes a 32x32 bit matrix: each lane passes in one row and gets back one column.
LS_INLINE unsigned warp_transpose(unsigned bits) {
  unsigned low = 0x0000FFFFu;
  LS_UNROLL for (int step = kWarp / 2; step > 0; step /= 2, low ^= low << step) {
    const unsigned other = __shfl_xor_sync(kAllLanes, bits, step);
    bits = lane_index() & step ? (bits & ~low) | ((other >> step) & low)
                               : (bits & low) | ((other & low) << step);
  }
  return bits;
}

// Sums each of `values` over the warp, and adds the first `used` sums to `out`. kCount is a power of two, up
// to 32. At each step a lane hands half of its values to another lane, so eight sums take 9 shuffles, not 40.
template <int kCount>
LS_INLINE void warp_add_to(float* out, float (&values)[kCount], int used) {
  constexpr int kShare = kWarp / kCount;  // the lanes that end with the same sum
  const int lane = lane_index();
  LS_UNROLL for (int half = kCount / 2; half > 0; half /= 2) {
    const bool upper = lane & (kShare * half);
    LS_UNROLL for (int k = 0; k < kCount / 2; ++k) {
      if (k >= half) continue;  // a fixed trip count keeps `values` in registers
      const float kept = upper ? values[k + half] : values[k], given = upper ? values[k] : values[k + half];
      values[k] = kept + __shfl_xor_sync(kAllLanes, given, kShare * half);
    }
  }
  float sum = values[0];
  LS_UNROLL for (int step = kShare / 2; step > 0; step /= 2) sum += __shfl_xor_sync(kAllLanes, sum, step);
  if (lane % kShare == 0 && lane / kShare < used && sum != 0.0f) atomicAdd(out + lane / kShare, sum);
}

// The same for the gradient of one footprint.
LS_INLINE void warp_add_to(Footprint* out, const Footprint& part) {
  float values[8] = {part.x, part.y, part.a, part.b, part.c, part.depth, part.y_precision, part.log2_opacity};
  warp_add_to(reinterpret_cast<float*>(out), values, 8);
}

}  // namespace ls
