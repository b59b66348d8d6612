// The front-to-back traversal of a tile, which sorted blending and its backward pass share.
#pragma once
#include "row_steps.h"
#include "tiles.h"

namespace ls {

// Visits a tile's Gaussians in order of depth, and tracks each pixel's transmittance (`light_`). A block is
// open until all its pixels are opaque.
class FrontToBack {
 public:
  LS_INLINE explicit FrontToBack(const Tile& tile) : tile_(tile), open_(tile.blocks_in_image()) {
    for (int block = 0; block < kBlocks; ++block) {
      for (int v = 0; v < kBlockVectors; ++v) {
        light_[block].vectors[v] = select(tile.in_image(block, v), broadcast(1.0f), broadcast(0.0f));
      }
    }
  }

  // Calls visit(id, footprint, blocks) for each Gaussian that is not yet occluded. `visit` must call `absorb`
  // on each of those blocks.
  template <class Visit>
  LS_INLINE void run(const Screen& screen, Slabs& slabs, const Visit& visit) {
    Candidate* const candidates = slabs.candidates.data();
    long begin = 0;
    for (const long end : slabs.ends) {
      if (!open_) break;
      long kept = begin;
      for (long i = begin; i < end; ++i) {
        slabs.look_ahead(i, open_, screen);
        candidates[kept] = candidates[i];
        kept += (candidates[kept].box & open_) != 0;
      }
      std::sort(candidates + begin, candidates + kept, [&](const Candidate& a, const Candidate& b) {
        return a.depth != b.depth ? a.depth < b.depth : screen.id_of(a.id) < screen.id_of(b.id);
      });
      for (long i = begin; i < kept; ++i) {
        const Candidate& candidate = candidates[i];
        if (!(candidate.box & open_)) continue;
        const TileFootprint footprint(screen.footprints[candidate.id], tile_);
        const RowSteps steps(footprint);
        const Blocks blocks = footprint.coverage() & candidate.box & open_;
        if (!blocks) continue;
        // A loop of its own keeps each chain of dependent instructions short enough for several to overlap.
        for_blocks(blocks, [&](int block) { alphas_[block] = steps.alphas(block); });
        visit(candidate.id, footprint, blocks);
      }
      begin = end;
    }
  }

  // Returns a Gaussian's blending weights in a block, and subtracts them from the transmittance.
  LS_INLINE PerPixel<Floats> absorb(int block) {
    const PerPixel<Floats> alphas = alphas_[block];
    PerPixel<Floats> weights;
    Floats clearest = {};
    LS_UNROLL for (int v = 0; v < kBlockVectors; ++v) {
      Floats& light = light_[block].vectors[v];
      weights.vectors[v] = select(light >= kOpaque, alphas.vectors[v] * light, broadcast(0.0f));
      light -= weights.vectors[v];
      clearest = v == 0 ? light : greater(clearest, light);
    }
    open_ &= ~(Blocks(!any(clearest >= kOpaque)) << block);
    return weights;
  }

  LS_INLINE const PerPixel<Floats>& alphas(int block) const { return alphas_[block]; }
  LS_INLINE float transmittance(int block, int pixel) const { return light_[block].at(pixel); }

 private:
  const Tile tile_;
  Blocks open_;
  PerPixel<Floats> light_[kBlocks], alphas_[kBlocks];
};

}  // namespace ls
