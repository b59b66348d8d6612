// Stochastic transparency: each sample keeps the nearest Gaussians that it accepts.
//
// The winners do not depend on the order of the slabs; taking near ones first only lets full blocks skip
// the rest. That holds only where a fragment has the depth of its centre.
#pragma once
#include <limits>

#include "sieve.h"
#include "tiles.h"

namespace ls {

// What a winner is known by: its Gaussian's id, or its index among the tile's candidates.
enum class Entry { kId, kIndex };

// The kPlaces nearest accepted Gaussians of one group of samples in one tile.
template <int kPlaces>
class Contest {
 public:
  explicit Contest(Entry entry) : entry_(entry) {}

  void run(const Screen& screen, const Tile& tile, const Slabs& slabs, int samples, Salt salt) {
    switch (screen.order) {
      case kCenter:
        return run_in<kCenter>(screen, tile, slabs, samples, salt);
      case kPlane:
        return run_in<kPlane>(screen, tile, slabs, samples, salt);
      case kVolume:
        return run_in<kVolume>(screen, tile, slabs, samples, salt);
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

  static constexpr int kBatch = 16;

  // A Gaussian on its way through the three steps of `run`.
  struct Runner {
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

  // Each step goes over a batch before the next begins, so that no branch waits for a long calculation.
  template <int kSamples, Order kOrder>
  void run(const Screen& screen, const Tile tile, const Slabs& slabs, const Salt salt) {
    clear<kSamples>(tile, salt);
    Blocks open = tile.blocks_in_image();
    long i = 0;
    for (const long end : slabs.ends) {
      if (!open) break;
      Blocks full = 0;  // these stay open to the end of the slab, where a nearer Gaussian may yet come
      while (i < end) {
        long near[kBatch];
        int count = 0;
        for (; i < end && count < kBatch; ++i) {
          slabs.look_ahead(i, open, screen);
          near[count] = i;
          count += (slabs.candidates[i].box & open) != 0;
        }
        Runner batch[kBatch], *last = batch;
        for (int k = 0; k < count; ++k) {
          const Candidate& candidate = slabs.candidates[near[k]];
          const TileFootprint footprint(screen.footprints[candidate.id], tile);
          *last = {footprint,       footprint.coverage() & candidate.box & open,
                   candidate.depth, gaussian_key(salt, candidate.id),
                   candidate.id,    entry_ == Entry::kId ? int(candidate.id) : int(near[k])};
          last += last->blocks != 0;
        }
        for (Runner* runner = batch; runner != last; ++runner)
          sift<kSamples>(*runner, kOrder == kCenter ? runner->depth : 0.0f);
        for (Runner* runner = batch; runner != last; ++runner)
          full |= compete<kSamples, kOrder>(*runner, screen);
      }
      if (kOrder == kCenter) open &= ~full;
    }
  }

  template <int kSamples>
  LS_INLINE void clear(const Tile& tile, Salt salt) {
    for (int block = 0; block < kBlocks; ++block) {
      LS_UNROLL for (int v = 0; v < kBlockVectors; ++v) {
        keys_[block].vectors[v] = pixel_key(salt, Uints(tile.xs(block)), Uints(tile.ys(block, v)));
        // Pixels outside the image start as won, so that they keep no block open.
        const Floats depths = select(tile.in_image(block, v), broadcast(kEmpty), broadcast(0.0f));
        beaten_[block].vectors[v] = depths;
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
  LS_INLINE void sift(Runner& runner, float least_depth) const {
    if (!Sieve<kSamples>::suits(runner.footprint)) return;
    const Sieve<kSamples> sieve(runner.footprint, runner.key);
    const Floats depth = broadcast(least_depth);
    Blocks passed = 0;
    for_blocks(runner.blocks, [&](int block) {
      passed |= Blocks(sieve.passes(block, keys_[block], beaten_[block], depth)) << block;
    });
    runner.blocks = passed;
  }

  // Returns the blocks in which every place is now taken.
  template <int kSamples, Order kOrder>
  LS_INLINE Blocks compete(const Runner runner, const Screen& screen) {
    const Shape shape = kOrder == kCenter ? Shape{} : screen.shapes[runner.id];
    const Plane plane(shape, runner.depth);
    const Ints entry = Ints{} + runner.entry;
    Blocks full = 0;
    for_blocks(runner.blocks, [&](int block) {
      const PerPixel<Floats> alphas = runner.footprint.alphas(block);
      Floats farthest = {};
      LS_UNROLL for (int v = 0; v < kBlockVectors; ++v) {
        const Ints threshold = threshold_of(alphas.vectors[v]);
        const Uints drawn = draw(keys_[block].vectors[v], runner.key);
        const Floats dx = runner.footprint.dx(block), dy = runner.footprint.dy(block, v);
        const Passage passage = passage_at(shape, runner.depth, dx, dy);
        Floats depth = kOrder == kPlane ? plane.depth_at(dx, dy) : broadcast(runner.depth), beaten = {};
        LS_UNROLL for (int s = 0; s < kSamples; ++s) {
          Mask accepted = accepts(drawn, s, threshold);
          if constexpr (kOrder == kVolume) {
            accepted &= passage.peak - kFarthestFlight * passage.sigma <
                        places_[block][s][kPlaces - 1].depths.vectors[v];
            if (any(accepted)) depth = flights(passage, alphas.vectors[v], distance_of(drawn, s), accepted);
          }
          const Floats last = enter(places_[block][s], v, accepted, depth, entry);
          beaten = s == 0 ? last : greater(beaten, last);
        }
        beaten_[block].vectors[v] = beaten;
        farthest = v == 0 ? beaten : greater(farthest, beaten);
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
  PerPixel<Floats> beaten_[kBlocks];  // the farthest of each pixel's places
  Place places_[kBlocks][kGroup][kPlaces];
};

}  // namespace ls
