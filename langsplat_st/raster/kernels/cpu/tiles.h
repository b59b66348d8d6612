// Binning: gives each tile its candidates, the Gaussians whose bounding boxes touch it, grouped into slabs. A
// slab is a bucket of similar depths, and the slabs run from near to far.
//
// Bucketing costs one counting pass, and does not sort by depth within a slab. It gives both renderers early
// termination: slabs behind an opaque surface are neither drawn nor, in the sorted renderer, sorted.
#pragma once
#include <functional>
#include <vector>

#include "blocks.h"

namespace ls {

struct Candidate {
  float depth;
  unsigned id;  // its row in the screen
  Blocks box;   // the blocks of the tile that its bounding box touches
};

LS_INLINE unsigned depth_bits(const Candidate& candidate) {
  unsigned bits;  // positive floats order as their bits do
  std::memcpy(&bits, &candidate.depth, sizeof bits);
  return bits;
}

// Within a slab, candidates are in order of id.
struct Slabs {
  std::vector<Candidate> candidates;
  std::vector<long> ends;  // the end index of each non-empty slab

  // Prefetches the footprint of an upcoming candidate, since the footprints are scattered over memory.
  LS_INLINE void look_ahead(long index, Blocks open, const Screen& screen) const {
    const Candidate& next = candidates[std::min(index + 8, ends.back() - 1)];
    __builtin_prefetch(screen.footprints + (next.box & open ? next.id : 0));
  }
};

using TileWorker = std::function<void(const Tile&, Slabs&)>;

// Runs a worker on every tile, empty ones included. Each thread makes its own worker.
void for_tiles(const Screen& screen, int threads, const std::function<TileWorker()>& make_worker);

}  // namespace ls
