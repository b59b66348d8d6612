// Hands each tile the Gaussians that may touch it, grouped into slabs of depth from near to far.
//
// Slabs cost one counting pass, and leave the order within each of them arbitrary. They let both renderers
// stop at the first surface: what lies behind it is neither drawn nor, in the sorted renderer, sorted.
#pragma once
#include <functional>
#include <vector>

#include "blocks.h"

namespace ls {

struct Candidate {
  float depth;
  unsigned id;
  Blocks box;  // the blocks of the tile that its bounding box touches
};

// Within a slab, candidates stand in order of id.
struct Slabs {
  std::vector<Candidate> candidates;
  std::vector<long> ends;  // of each slab that is not empty

  // Starts fetching the footprint of a candidate a little way ahead, since ids are scattered over memory.
  LS_INLINE void look_ahead(long index, Blocks open, const Screen& screen) const {
    const Candidate& next = candidates[std::min(index + 8, ends.back() - 1)];
    __builtin_prefetch(screen.footprints + (next.box & open ? next.id : 0));
  }
};

using TileWorker = std::function<void(const Tile&, Slabs&)>;

// Runs a worker on every tile, empty ones included. Each thread makes its own worker.
void for_tiles(const Screen& screen, int threads, const std::function<TileWorker()>& make_worker);

}  // namespace ls
