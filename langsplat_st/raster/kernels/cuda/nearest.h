// Keeping each pixel's nearest fragments in registers, in any depth mode.
#pragma once
#include "cuda/walk.h"

#include "depths.h"

namespace ls {

// A fragment's depth and id, packed so that integer comparison orders by depth and then by id.
using Entry = u64;
constexpr Entry kNoEntry = ~0ull;  // behind all others; its id is -1

LS_INLINE Entry entry_of(float depth, unsigned id) { return u64(__float_as_uint(depth)) << 32 | id; }
LS_INLINE int id_in(Entry entry) { return int(unsigned(entry)); }

// Computes the depths of one Gaussian's fragments. `at` takes the fragment's offset from the centre, its
// alpha, and the uniform random number with which the sample accepted it.
//
// Depths are clamped to at least the record's `nearest`, so that bound holds despite rounding. Therefore
// neither occlusion culling nor the arbitrary order within a slab can change a winner.
template <Order kOrder>
struct Depths;

template <>
struct Depths<kCenter> {
  LS_INLINE static Depths of(unsigned, const StoredFootprint*, const Shape*) { return {}; }
  LS_INLINE float at(const Record& g, float, float, float, float) const { return g.nearest; }
};

template <>
struct Depths<kPlane> {
  Plane plane;

  LS_INLINE static Depths of(unsigned id, const StoredFootprint* footprints, const Shape* shapes) {
    return {Plane(shapes[id], footprints[id].depth)};
  }
  LS_INLINE float at(const Record& g, float dx, float dy, float, float) const {
    return fmaxf(plane.depth_at(dx, dy), g.nearest);
  }
};

template <>
struct Depths<kVolume> {
  Shape shape;
  float centre;

  LS_INLINE static Depths of(unsigned id, const StoredFootprint* footprints, const Shape* shapes) {
    return {shapes[id], footprints[id].depth};
  }
  LS_INLINE float at(const Record& g, float dx, float dy, float alpha, float uniform) const {
    const Passage passage = passage_at(shape, centre, dx, dy);
    return fmaxf(flight_depth(passage.peak, passage.sigma, alpha, uniform), g.nearest);
  }
};

// The kKept nearest entries so far, from near to far, for each of a lane's pixels and samples. It implements
// the occlusion culling that walk_tile needs (`settle`, `hides` and `hides_all_from`).
template <int kSamples, int kKept>
struct Nearest {
  Entry kept[kPerLane][kSamples][kKept];
  unsigned farthest;  // the bits of the greatest depth that any of the warp's samples still keeps

  // An unused sample starts with entries at depth zero, so it never delays early termination.
  LS_INLINE void start(int p, int s, bool wanted) {
    LS_UNROLL for (int k = 0; k < kKept; ++k) kept[p][s][k] = wanted ? kNoEntry : 0;
  }

  LS_INLINE void offer(int p, int s, Entry entry) {
    LS_UNROLL for (int k = 0; k < kKept; ++k) {
      const Entry old = kept[p][s][k];
      kept[p][s][k] = entry < old ? entry : old;
      entry = entry < old ? old : entry;
    }
  }

  LS_INLINE void settle() {
    unsigned most = 0;
    LS_UNROLL for (int p = 0; p < kPerLane; ++p) {
      LS_UNROLL for (int s = 0; s < kSamples; ++s) most = max(most, unsigned(kept[p][s][kKept - 1] >> 32));
    }
    farthest = warp_max(most);
  }

  LS_INLINE bool hides(float nearest) const { return __float_as_uint(nearest) > farthest; }
  LS_INLINE bool hides_all_from(float nearest) const { return slab_front(nearest) > farthest; }
};

}  // namespace ls
