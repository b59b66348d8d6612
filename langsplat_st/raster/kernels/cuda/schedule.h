// How the GPU's threads share out items and fragments.
#pragma once
#include "cuda/scalar.h"

#include "depths.h"

namespace ls {

using i64 = long long;
using u64 = unsigned long long;

constexpr int kWarp = 32;
// By the pixels of its box, a Gaussian is one thread's work, one warp's, or that of many warps.
constexpr int kTinyArea = 48, kMediumArea = 4096;
constexpr int kWarpAcross = 8, kWarpDown = kWarp / kWarpAcross;  // a warp's lanes, laid on the pixels
constexpr int kWarpsAcross = 4, kWarpsDown = 32;                 // and the warps of a huge Gaussian

// Every kernel strides over its items, so any grid is right, and none need be sized from the GPU's data.
LS_INLINE i64 thread_index() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
LS_INLINE i64 thread_count() { return i64(gridDim.x) * blockDim.x; }

LS_INLINE int area_of(const Box& box) { return (box.x1 - box.x0) * (box.y1 - box.y0); }

// An empty slot is all ones, which gives -1.
LS_INLINE int winner_in(u64 slot) { return int(unsigned(slot)); }

// The Gaussians that are in view, by size. The order within a list is arbitrary, and changes no picture.
enum Size { kTiny, kMedium, kHuge, kSizes };
struct Lists {
  int* words;  // the length of each list, and then the lists, with room for all the Gaussians in each
  i64 room;

  LS_INLINE int& length(int size) const { return words[size]; }
  LS_INLINE int& at(int size, i64 index) const { return words[kSizes + size * room + index]; }
};

// One thread's part of one Gaussian: a lattice of pixels, from the corner of `box`.
struct Share {
  Footprint g;
  unsigned id;
  Box box;
  int step_x, step_y;

  LS_INLINE u64 entry(float depth) const { return (u64(__float_as_uint(depth)) << 32) | id; }
  LS_INLINE float dx(int x) const { return float(x) + 0.5f - g.x; }
  LS_INLINE float dy(int y) const { return float(y) + 0.5f - g.y; }

  template <class Visit>
  LS_INLINE void for_fragments(const Visit& visit) const {
    const Falloff falloff = falloff_of(g);
    for (int y = box.y0; y < box.y1; y += step_y) {
      for (int x = box.x0; x < box.x1; x += step_x) {
        const float alpha = alpha_of(power_at(falloff, dx(x), dy(y)));
        if (alpha > 0.0f) visit(x, y, alpha);
      }
    }
  }
};

// Gives this thread its shares, the longest first, so that the short ones fill in at the end.
template <class Work>
LS_INLINE void share_fragments(const Footprint* footprints, const int* radii, const Lists& lists, int width,
                               int height, const Work& work) {
  const int lane = threadIdx.x % kWarp;
  for (int size = kHuge; size >= kTiny; --size) {
    const int shift = size == kHuge ? 12 : size == kMedium ? 5 : 0;  // log2 of the threads to a Gaussian
    static_assert(1 << 12 == kWarp * kWarpsAcross * kWarpsDown && 1 << 5 == kWarp, "the shifts are stale");
    for (i64 i = thread_index(); i < i64(lists.length(size)) << shift; i += thread_count()) {
      const int id = lists.at(size, i >> shift), warp = int(i & ((1 << shift) - 1)) / kWarp;
      Share share = {footprints[id], unsigned(id), {}, 1, 1};
      share.box = box_of(share.g, radii + 2 * i64(id), width, height);
      if (size != kTiny) {
        share.box.x0 += lane % kWarpAcross + warp % kWarpsAcross * kWarpAcross;
        share.box.y0 += lane / kWarpAcross + warp / kWarpsAcross * kWarpDown;
        share.step_x = kWarpAcross * (size == kHuge ? kWarpsAcross : 1);
        share.step_y = kWarpDown * (size == kHuge ? kWarpsDown : 1);
      }
      work(share);
    }
  }
}

}  // namespace ls
