// How the GPU's threads share out items and fragments.
#pragma once
#include "cuda/scalar.h"

#include "fragment.h"

namespace ls {

using i64 = long long;
using u64 = unsigned long long;

constexpr int kWarp = 32;
constexpr int kTinyArea = 64;  // a box of up to this many pixels is one thread's work
constexpr int kPatch = 32;     // a larger box is cut into squares of this side, one warp's work each

// Every kernel strides over its items, so any grid is right, and none need be sized from the GPU's data.
LS_INLINE i64 thread_index() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
LS_INLINE i64 thread_count() { return i64(gridDim.x) * blockDim.x; }

LS_INLINE int patches_along(int pixels) { return (pixels + kPatch - 1) / kPatch; }
LS_INLINE int area_of(const Box& box) { return (box.x1 - box.x0) * (box.y1 - box.y0); }

// An empty slot is all ones, which gives -1.
LS_INLINE int winner_in(u64 slot) { return int(unsigned(slot)); }

// One thread's part of one Gaussian: pixels first, first + step, ... of a box, counted along its rows.
struct Share {
  Footprint g;
  unsigned id;
  Box box;
  int first, step;

  LS_INLINE u64 entry() const { return (u64(__float_as_uint(g.depth)) << 32) | id; }

  template <class Visit>
  LS_INLINE void for_fragments(const Visit& visit) const {
    const Falloff falloff = falloff_of(g);
    const int columns = box.x1 - box.x0, area = area_of(box);
    for (int i = first; i < area; i += step) {
      const int x = box.x0 + i % columns, y = box.y0 + i / columns;
      const float alpha = alpha_at(falloff, float(x) + 0.5f - g.x, float(y) + 0.5f - g.y);
      if (alpha > 0.0f) visit(x, y, alpha);
    }
  }
};

// Gives this thread its tiny Gaussians, and then its lane of its warp's patches.
// `patch_ends` is the running sum of count_patches.
template <class Work>
LS_INLINE void share_fragments(i64 count, const Footprint* footprints, const int* radii,
                               const i64* patch_ends, int width, int height, const Work& work) {
  for (i64 i = thread_index(); i < count; i += thread_count()) {
    if (radii[2 * i] == 0) continue;
    const Footprint g = footprints[i];
    const Box box = box_of(g, radii + 2 * i, width, height);
    if (area_of(box) <= kTinyArea) work(Share{g, unsigned(i), box, 0, 1});
  }

  const i64 total = count > 0 ? patch_ends[count - 1] : 0;
  for (i64 patch = thread_index() / kWarp; patch < total; patch += thread_count() / kWarp) {
    i64 id = 0;  // the first Gaussian whose patches end after this one
    for (i64 last = count - 1; id < last;) {
      const i64 middle = (id + last) / 2;
      if (patch_ends[middle] > patch) {
        last = middle;
      } else {
        id = middle + 1;
      }
    }
    const Footprint g = footprints[id];
    const Box box = box_of(g, radii + 2 * id, width, height);
    const int index = int(patch_ends[id] - 1 - patch), columns = patches_along(box.x1 - box.x0);
    const int x = box.x0 + index % columns * kPatch, y = box.y0 + index / columns * kPatch;
    const Box part = {x, y, min(x + kPatch, box.x1), min(y + kPatch, box.y1)};
    work(Share{g, unsigned(id), part, int(threadIdx.x % kWarp), kWarp});
  }
}

}  // namespace ls
