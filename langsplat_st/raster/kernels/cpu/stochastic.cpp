// Stochastic transparency: each sample keeps the nearest Gaussian that it accepts.
//
// A tile takes its samples a group at a time, so memory does not grow with their number. The winners do not
// depend on the order of the slabs; taking near ones first only lets full blocks skip the rest.
#include <limits>
#include <memory>

#include "tiles.h"

#include "../random.h"

namespace ls {
namespace {

constexpr float kEmpty = std::numeric_limits<float>::infinity();

// The winners of one group of samples in one tile.
class Contest {
 public:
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

  LS_INLINE int winner(int sample, int block, int pixel) const {
    return samples_[block][sample].ids.at(pixel);
  }

 private:
  struct Sample {
    PerPixel<Floats> depths;
    PerPixel<Ints> ids;
  };

  template <int kSamples>
  void run(const Screen& screen, const Tile tile, const Slabs& slabs, const Salt salt) {
    for (int block = 0; block < kBlocks; ++block) {
      for (int v = 0; v < kBlockVectors; ++v) {
        keys_[block].vectors[v] = pixel_key(salt, Uints(tile.xs(block)), Uints(tile.ys(block, v)));
        for (int s = 0; s < kSamples; ++s) {
          // Pixels outside the image start as won, so that they keep no block open.
          samples_[block][s].depths.vectors[v] =
              select(tile.in_image(block, v), broadcast(kEmpty), broadcast(0.0f));
          samples_[block][s].ids.vectors[v] = Ints{} - 1;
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
        const Ints id = Ints{} + int(candidate.id);
        for_blocks(stamp.coverage() & candidate.box & open, [&](int block) {
          const PerPixel<Floats> alphas = stamp.alphas(block);
          Floats farthest = {};
          LS_UNROLL for (int v = 0; v < kBlockVectors; ++v) {
            const Ints threshold = threshold_of(alphas.vectors[v]);
            const Uints drawn = draw(keys_[block].vectors[v], key);
            LS_UNROLL for (int s = 0; s < kSamples; ++s) {
              Floats& best = samples_[block][s].depths.vectors[v];
              Ints& winner = samples_[block][s].ids.vectors[v];
              // Equal depths share a slab, where ids rise: the lower id keeps a tie.
              const Mask wins = accepts(drawn, s, threshold) & (depth < best);
              best = select(wins, depth, best);
              winner = select(wins, id, winner);
              farthest = v + s == 0 ? best : greater(farthest, best);
            }
          }
          full |= Blocks(!any(farthest == kEmpty)) << block;
        });
      }
      open &= ~full;
    }
  }

  PerPixel<Uints> keys_[kBlocks];
  Sample samples_[kBlocks][kGroup];
};

// Calls use(tile, contest, first sample, samples) for each tile and group of samples, groups in order.
template <class Use>
void for_contests(const Screen& screen, int spp, unsigned long long seed, int threads, const Use& use) {
  for_tiles(screen, threads, [&]() -> TileWorker {
    return [&, contest = std::make_shared<Contest>()](const Tile& tile, Slabs& slabs) {
      for (int first = 0; first < spp; first += kGroup) {
        const int samples = std::min(kGroup, spp - first);
        contest->run(screen, tile, slabs, samples, salt_of(seed, first / kGroup));
        use(tile, *contest, first, samples);
      }
    };
  });
}

// Adds the rows of a group's winners to each pixel's sum, which the first group starts and the last turns
// into a mean. kChannels is the width if it is small enough to be worth unrolling, or else 0.
template <int kChannels>
void gather(const Screen& screen, const Canvas canvas, int spp, unsigned long long seed, int threads) {
  const std::vector<float> zeros(canvas.channels);
  for_contests(
      screen, spp, seed, threads, [&](const Tile& tile, const Contest& contest, int first, int samples) {
        const long channels = kChannels ? kChannels : canvas.channels;
        const bool last = first + samples == spp;
        const float scale = last ? 1.0f / float(spp) : 1.0f;
        for_blocks(tile.blocks_in_image(), [&](int block) {
          tile.for_pixels(block, [&](int local, long pixel) {
            const float* rows[kGroup];
            float hits = first > 0 ? canvas.alphas[pixel] : 0.0f;
            for (int s = 0; s < kGroup; ++s) {
              const int id = s < samples ? contest.winner(s, block, local) : -1;
              rows[s] = id < 0 ? zeros.data() : canvas.rows + id * channels;
              hits += id >= 0;
            }
            canvas.alphas[pixel] = last ? hits / float(spp) : hits;
            float* const out = canvas.image + pixel * channels;
            if (spp == 1) return void(std::memcpy(out, rows[0], channels * sizeof(float)));
            const float* const before = first > 0 ? out : zeros.data();
            const auto total = [&](auto read, long c) {
              return (read(before + c) +
                      ((read(rows[0] + c) + read(rows[1] + c)) + (read(rows[2] + c) + read(rows[3] + c)))) *
                     scale;
            };
            long c = 0;
            for (; c + kLanes <= channels; c += kLanes)
              store(out + c, total([](const float* p) { return load(p); }, c));
            for (; c < channels; ++c) out[c] = total([](const float* p) { return *p; }, c);
          });
        });
      });
}

}  // namespace

void blend_stochastic(const Screen& screen, const Canvas& canvas, int spp, unsigned long long seed,
                      int threads) {
  (canvas.channels == 3 ? gather<3> : gather<0>)(screen, canvas, spp, seed, threads);
}

void find_winners(const Screen& screen, int* ids, int spp, unsigned long long seed, int threads) {
  for_contests(
      screen, spp, seed, threads, [&](const Tile& tile, const Contest& contest, int first, int samples) {
        for (int s = 0; s < samples; ++s) {
          int* const plane = ids + long(first + s) * screen.width * screen.height;
          for_blocks(tile.blocks_in_image(), [&](int block) {
            tile.for_pixels(block,
                            [&](int local, long pixel) { plane[pixel] = contest.winner(s, block, local); });
          });
        }
      });
}

}  // namespace ls
