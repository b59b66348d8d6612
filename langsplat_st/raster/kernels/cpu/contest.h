// Stochastic transparency. A sample accepts each fragment with probability alpha, and its winner is the
// nearest fragment that it accepts.
//
// The winners do not depend on the order of the slabs. Going from near to far only allows early termination:
// once every sample of a block has its winners, the block skips the remaining slabs. That is valid only in
// centre mode, where every fragment has the depth of its Gaussian's centre.
#pragma once
#include <limits>

#include "sieve.h"
#include "tiles.h"

namespace ls {

// How a winner is recorded: by its Gaussian's id, or by its index among the tile's candidates.
enum class Entry { kId, kIndex };

// Finds the kPlaces nearest accepted Gaussians of each sample, for one group of samples in one tile.
template <int kPlaces>
class NearestAccepted {
 public:
  explicit NearestAccepted(Entry entry) : entry_(entry) {}

  void run(const Screen& screen, const Tile& tile, const Slabs& slabs, int samples, Salt salt) {
    if (screen.order == kCenter) return run_in<kCenter>(screen, tile, slabs, samples, salt);
    if (screen.order == kPlane) return run_in<kPlane>(screen, tile, slabs, samples, salt);
    run_in<kVolume>(screen, tile, slabs, samples, salt);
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

  static constexpr int kBatch = 16;

  // One Gaussian of a batch. `run` finds the blocks it covers, culls them in `sift`, and tests the remaining
  // blocks exactly in `depth_test`.
  struct BatchItem {
    TileFootprint footprint;
    Blocks blocks;
    float depth;
    unsigned key;
    unsigned id;
    int entry;
  };

  template <Order kOrder>
  void run_in(const Screen& screen, const Tile& tile, const Slabs& slabs, int samples, Salt salt) {
    if (samples == 1) return run<1, kOrder>(screen, tile, slabs, salt);
    if (samples == 2) return run<2, kOrder>(screen, tile, slabs, salt);
    run<kGroup, kOrder>(screen, tile, slabs, salt);
  }

  // Each step finishes a whole batch before the next step begins, so that no branch has to wait for the
  // result of a long calculation.
  template <int kSamples, Order kOrder>
  void run(const Screen& screen, const Tile tile, const Slabs& slabs, const Salt salt) {
    clear<kSamples>(tile, salt);
    // A block is open while a later Gaussian could still change one of its winners.
    Blocks open = tile.blocks_in_image();
    long i = 0;
    for (const long end : slabs.ends) {
      if (!open) break;
      // Full blocks close only at the end of the slab: it is unsorted, so a nearer Gaussian may follow.
      Blocks full = 0;
      while (i < end) {
        long near[kBatch];
        int count = 0;
        for (; i < end && count < kBatch; ++i) {
          slabs.look_ahead(i, open, screen);
          near[count] = i;
          count += (slabs.candidates[i].box & open) != 0;
        }
        BatchItem batch[kBatch], *last = batch;
        for (int k = 0; k < count; ++k) {
          const Candidate& candidate = slabs.candidates[near[k]];
          const TileFootprint footprint(screen.footprints[candidate.id], tile);
          const unsigned id = screen.id_of(candidate.id);
          *last = {footprint,       footprint.coverage() & candidate.box & open,
                   candidate.depth, gaussian_key(salt, id),
                   candidate.id,    entry_ == Entry::kId ? int(id) : int(near[k])};
          last += last->blocks != 0;
        }
        for (BatchItem* item = batch; item != last; ++item)
          sift<kSamples>(*item, kOrder == kCenter ? item->depth : 0.0f);
        for (BatchItem* item = batch; item != last; ++item)
          full |= depth_test<kSamples, kOrder>(*item, screen);
      }
      if (kOrder == kCenter) open &= ~full;
    }
  }

  template <int kSamples>
  LS_INLINE void clear(const Tile& tile, Salt salt) {
    for (int block = 0; block < kBlocks; ++block) {
      LS_UNROLL for (int v = 0; v < kBlockVectors; ++v) {
        keys_[block].vectors[v] = pixel_key(salt, Uints(tile.xs(block)), Uints(tile.ys(block, v)));
        // Pixels outside the image start at depth zero, so that they never keep a block open.
        const Floats depths = select(tile.in_image(block, v), broadcast(kEmpty), broadcast(0.0f));
        cutoff_[block].vectors[v] = depths;
        for (int s = 0; s < kSamples; ++s) {
          for (Place& place : places_[block][s]) {
            place.depths.vectors[v] = depths;
            place.entries.vectors[v] = Ints{} - 1;
          }
        }
      }
    }
  }

  template <int kSamples>
  LS_INLINE void sift(BatchItem& item, float least_depth) const {
    if (!Sieve<kSamples>::suits(item.footprint)) return;
    const Sieve<kSamples> sieve(item.footprint, item.key);
    const Floats depth = broadcast(least_depth);
    Blocks passed = 0;
    for_blocks(item.blocks, [&](int block) {
      passed |= Blocks(sieve.passes(block, keys_[block], cutoff_[block], depth)) << block;
    });
    item.blocks = passed;
  }

  // Records the Gaussian in every sample that accepts it and keeps nothing nearer. Returns the blocks in
  // which every place of every sample is filled.
  template <int kSamples, Order kOrder>
  LS_INLINE Blocks depth_test(const BatchItem item, const Screen& screen) {
    const Shape shape = kOrder == kCenter ? Shape{} : screen.shapes[item.id];
    const Plane plane(shape, item.depth);
    const Ints entry = Ints{} + item.entry;
    Blocks full = 0;
    for_blocks(item.blocks, [&](int block) {
      const PerPixel<Floats> alphas = item.footprint.alphas(block);
      Floats farthest = {};
      LS_UNROLL for (int v = 0; v < kBlockVectors; ++v) {
        const Ints threshold = threshold_of(alphas.vectors[v]);
        const Uints drawn = draw(keys_[block].vectors[v], item.key);
        const Floats dx = item.footprint.dx(block), dy = item.footprint.dy(block, v);
        const Passage passage = passage_at(shape, item.depth, dx, dy);
        Floats depth = kOrder == kPlane ? plane.depth_at(dx, dy) : broadcast(item.depth), cutoff = {};
        LS_UNROLL for (int s = 0; s < kSamples; ++s) {
          Mask accepted = accepts(drawn, s, threshold);
          if constexpr (kOrder == kVolume) {
            accepted &= passage.peak - kFarthestFlight * passage.sigma <
                        places_[block][s][kPlaces - 1].depths.vectors[v];
            if (any(accepted)) depth = flights(passage, alphas.vectors[v], distance_of(drawn, s), accepted);
          }
          const Floats last = enter(places_[block][s], v, accepted, depth, entry);
          cutoff = s == 0 ? last : greater(cutoff, last);
        }
        cutoff_[block].vectors[v] = cutoff;
        farthest = v == 0 ? cutoff : greater(farthest, cutoff);
      }
      full |= Blocks(!any(farthest == kEmpty)) << block;
    });
    return full;
  }

  static Floats flights(const Passage& passage, Floats alphas, Ints distances, Mask wanted) {
    Floats depths = {};
    for (int i = 0; i < kLanes; ++i) {
      if (wanted[i])
        depths[i] = flight_depth(passage.peak[i], passage.sigma[i], alphas[i], uniform_of(distances[i]));
    }
    return depths;
  }

  // Inserts a fragment into the places, which run from near to far, and returns the last place's depths. The
  // lower entry wins a tie.
  static LS_INLINE Floats enter(Place (&places)[kPlaces], int v, Mask accepted, Floats depth, Ints entry) {
    Floats& best = places[0].depths.vectors[v];
    Ints& winner = places[0].entries.vectors[v];
    const Mask wins = accepted & precedes(depth, entry, best, winner);
    if constexpr (kPlaces == 2) {
      Floats& next_best = places[1].depths.vectors[v];
      Ints& second = places[1].entries.vectors[v];
      const Mask places_too = accepted & precedes(depth, entry, next_best, second);
      next_best = select(places_too, greater(depth, best), next_best);
      second = select(places_too, select(wins, winner, entry), second);
    }
    best = select(wins, depth, best);
    winner = select(wins, entry, winner);
    return places[kPlaces - 1].depths.vectors[v];
  }

  // Positive floats order as their bits do, so subtracting one from those turns < into <=.
  static LS_INLINE Mask precedes(Floats depth, Ints entry, Floats other_depth, Ints other_entry) {
    return Ints(depth) + (entry < other_entry) < Ints(other_depth);
  }

  Entry entry_;
  PerPixel<Uints> keys_[kBlocks];
  PerPixel<Floats> cutoff_[kBlocks];  // per pixel, the farthest depth that any sample keeps
  Place places_[kBlocks][kGroup][kPlaces];
};

}  // namespace ls
