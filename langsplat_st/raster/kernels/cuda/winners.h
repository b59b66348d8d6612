// Finds each sample's winner: its nearest accepted fragment. For gradients, it also finds the second nearest.
//
// A block takes one tile and one group of samples (blockIdx.y). It writes their ids, or -1, into `ids`
// [kept,samples,H,W], and marks each winner in `won` [N], if that is given.
#pragma once
#include "cuda/nearest.h"

#include "random.h"

namespace ls {

template <Order kOrder, int kSamples, int kKept>
struct Winners : Nearest<kSamples, kKept> {
  struct Extra {
    unsigned key;
    Depths<kOrder> depths;
  };

  const Patch patch;
  const Salt salt;
  const StoredFootprint* footprints;
  const Shape* shapes;
  unsigned keys[kPerLane];

  LS_INLINE Winners(const Patch& patch, Salt salt, int samples, const StoredFootprint* footprints,
                    const Shape* shapes)
      : patch(patch), salt(salt), footprints(footprints), shapes(shapes) {
    LS_UNROLL for (int p = 0; p < kPerLane; ++p) {
      keys[p] = pixel_key(salt, patch.x(), patch.y(p));
      LS_UNROLL for (int s = 0; s < kSamples; ++s) this->start(p, s, s < samples && patch.in_image(p));
    }
    this->settle();
  }

  LS_INLINE Extra extra(const Record& g) const {
    return {gaussian_key(salt, g.id), Depths<kOrder>::of(g.id, footprints, shapes)};
  }

  LS_INLINE void visit(const Record& g, const Extra& extra) {
    LS_UNROLL for (int p = 0; p < kPerLane; ++p) {
      const float alpha = patch.alpha(p, g);
      const unsigned drawn = draw(keys[p], extra.key);
      LS_UNROLL for (int s = 0; s < kSamples; ++s) {
        if (!accepts(drawn, s, threshold_of(alpha))) continue;
        const float uniform = uniform_of(distance_of(drawn, s));
        const float depth = extra.depths.at(g, patch.dx(g.x), patch.dy(p, g.y), alpha, uniform);
        this->offer(p, s, entry_of(depth, g.id));
      }
    }
  }
};

// The seed is `seed`, XORed with the one at `seed_on_device` if that is given: a CUDA graph can change that
// one between replays.
template <Order kOrder, int kSamples, int kKept>
LS_INLINE void find_winners(const Frame& frame, const StoredFootprint* footprints, const Shape* shapes,
                            u64 seed, const u64* seed_on_device, int first_group, int samples, int* ids,
                            bool* won) {
  const Patch patch(frame);
  const int first = blockIdx.y * kGroup;
  const Salt salt = salt_of(seed_on_device ? seed ^ *seed_on_device : seed, first_group + blockIdx.y);
  Winners<kOrder, kSamples, kKept> winners(patch, salt, samples - first, footprints, shapes);
  walk_tile(frame, patch, winners);
  LS_UNROLL for (int p = 0; p < kPerLane; ++p) {
    LS_UNROLL for (int s = 0; s < kSamples; ++s) {
      if (first + s >= samples || !patch.in_image(p)) continue;
      LS_UNROLL for (int k = 0; k < kKept; ++k) {
        const int id = id_in(winners.kept[p][s][k]);
        ids[(k * samples + first + s) * frame.pixels() + patch.pixel(p)] = id;
        if (won && id >= 0) won[id] = true;
      }
    }
  }
}

}  // namespace ls

#define LS_WINNERS_KERNEL(name, order, room, kept)                                                        \
  LS_KERNEL name(LS_FRAME_PARAMETERS, const StoredFootprint* footprints, const Shape* shapes, u64 seed,   \
                 const u64* seed_on_device, i64 first_group, i64 samples, int* ids, bool* won) {          \
    find_winners<order, room, kept>(LS_FRAME, footprints, shapes, seed, seed_on_device, int(first_group), \
                                    int(samples), ids, won);                                              \
  }

// Three kernels, with room for 1, 2 and 4 samples, so that few samples take few registers.
#define LS_WINNERS_KERNELS(name, order, kept) \
  LS_WINNERS_KERNEL(name##_1, order, 1, kept) \
  LS_WINNERS_KERNEL(name##_2, order, 2, kept) \
  LS_WINNERS_KERNEL(name##_4, order, 4, kept)
