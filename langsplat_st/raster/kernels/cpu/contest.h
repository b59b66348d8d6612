// Stochastic transparency: each sample keeps the nearest Gaussians that it accepts.
//
// The winners do not depend on the order of the slabs; taking near ones first only lets full blocks skip
// the rest.
#pragma once
#include <limits>

#include "tiles.h"

#include "../random.h"

namespace ls {

// What a winner is known by: its Gaussian's id, or its index among the tile's candidates.
enum class Entry { kId, kIndex };

// The kPlaces nearest accepted Gaussians of one group of samples in one tile.
template <int kPlaces>
class Contest {
 public:
  explicit Contest(Entry entry) : entry_(entry) {}

  void run(const Screen& screen, const Tile& tile, const Slabs& slabs, int samples, Salt salt) {
    switch (samples) {
      case 1:
        return run<1>(screen, tile, slabs, salt);
      case 2:
        return run<2>(screen, tile, slabs, salt);
      default:
        return run<kGroup>(screen, tile, slabs, salt);
    }
  }

  struct Place {
    PerPixel<Floats> depths;
    PerPixel<Ints> entries;  // -1 for none
  };

  LS_INLINE const Place& place(int sample, int block, int rank = 0) const {
    return places_[block][sample][rank];
  }
  LS_INLINE int winner(int sample, int block, int pixel) const {
    return place(sample, block).entries.at(pixel);
  }

 private:
  static constexpr float kEmpty = std::numeric_limits<float>::infinity();

  template <int kSamples>
  void run(const Screen& screen, const Tile tile, const Slabs& slabs, const Salt salt) {
    for (int block = 0; block < kBlocks; ++block) {
      for (int v = 0; v < kBlockVectors; ++v) {
        keys_[block].vectors[v] = pixel_key(salt, Uints(tile.xs(block)), Uints(tile.ys(block, v)));
        for (int s = 0; s < kSamples; ++s) {
          for (Place& place : places_[block][s]) {
            // Pixels outside the image start as won, so that they keep no block open.
            place.depths.vectors[v] = select(tile.in_image(block, v), broadcast(kEmpty), broadcast(0.0f));
            place.entries.vectors[v] = Ints{} - 1;
          }
        }
      }
    }

    Blocks open = tile.blocks_in_image();
    long i = 0;
    for (const long end : slabs.ends) {
      if (!open) break;
      Blocks full = 0;  // these stay open to the end of the slab, where a nearer Gaussian may yet come
      for (; i < end; ++i) {
        slabs.look_ahead(i, open, screen);
        const Candidate candidate = slabs.candidates[i];
        if (!(candidate.box & open)) continue;
        const Stamp stamp(screen.footprints[candidate.id], tile);
        const unsigned key = gaussian_key(salt, candidate.id);
        const Floats depth = broadcast(candidate.depth);
        const Ints entry = Ints{} + (entry_ == Entry::kId ? int(candidate.id) : int(i));
        for_blocks(stamp.coverage() & candidate.box & open, [&](int block) {
          const PerPixel<Floats> alphas = stamp.alphas(block);
          Floats farthest = {};
          LS_UNROLL for (int v = 0; v < kBlockVectors; ++v) {
            const Ints threshold = threshold_of(alphas.vectors[v]);
            const Uints drawn = draw(keys_[block].vectors[v], key);
            LS_UNROLL for (int s = 0; s < kSamples; ++s) {
              const Floats last = enter(places_[block][s], v, accepts(drawn, s, threshold), depth, entry);
              farthest = v + s == 0 ? last : greater(farthest, last);
            }
          }
          full |= Blocks(!any(farthest == kEmpty)) << block;
        });
      }
      open &= ~full;
    }
  }

  // Returns the depths of the last place. Equal depths share a slab, where ids rise: the lower id keeps a
  // tie.
  static LS_INLINE Floats enter(Place (&places)[kPlaces], int v, Mask accepted, Floats depth, Ints entry) {
    Floats& best = places[0].depths.vectors[v];
    Ints& winner = places[0].entries.vectors[v];
    const Mask wins = accepted & (depth < best);
    if constexpr (kPlaces == 2) {
      Floats& next_best = places[1].depths.vectors[v];
      Ints& second = places[1].entries.vectors[v];
      const Mask places_too = accepted & (depth < next_best);
      next_best = select(places_too, greater(depth, best), next_best);
      second = select(places_too, select(wins, winner, entry), second);
    }
    best = select(wins, depth, best);
    winner = select(wins, entry, winner);
    return places[kPlaces - 1].depths.vectors[v];
  }

  Entry entry_;
  PerPixel<Uints> keys_[kBlocks];
  Place places_[kBlocks][kGroup][kPlaces];
};

}  // namespace ls
