// Stochastic rendering. A tile takes its samples a group at a time, so memory does not grow with their
// number.
#include <memory>

#include "contest.h"

namespace ls {
namespace {

constexpr int kWide = 32;  // channels

// Calls use(tile, contest, first sample, samples) for each tile and group of samples, groups in order.
template <class Use>
void for_contests(const Screen& screen, int spp, unsigned long long seed, int threads, const Use& use) {
  for_tiles(screen, threads, [&]() -> TileWorker {
    return [&, contest = std::make_shared<Contest<1>>(Entry::kId)](const Tile& tile, Slabs& slabs) {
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
      screen, spp, seed, threads, [&](const Tile& tile, const Contest<1>& contest, int first, int samples) {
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
            const auto mean = [&](auto read, long c) {
              return (read(before + c) +
                      ((read(rows[0] + c) + read(rows[1] + c)) + (read(rows[2] + c) + read(rows[3] + c)))) *
                     scale;
            };
            long c = 0;
            for (; c + kLanes <= channels; c += kLanes)
              store(out + c, mean([](const float* p) { return load(p); }, c));
            for (; c < channels; ++c) out[c] = mean([](const float* p) { return *p; }, c);
          });
        });
      });
}

}  // namespace

void blend_stochastic(const Screen& screen, const Canvas& canvas, int spp, unsigned long long seed,
                      int threads) {
  // A wide picture is bound by memory, so it is written once and in order, from ids that are small beside it.
  if (canvas.channels >= kWide && spp <= kWide / 2) {
    const long pixels = long(screen.width) * screen.height;
    const std::unique_ptr<int[]> ids(new int[spp * pixels]);
    find_winners(screen, ids.get(), spp, seed, threads);
    return gather_rows(ids.get(), spp, screen.width, screen.height, canvas, threads);
  }
  (canvas.channels == 3   ? gather<3>
   : canvas.channels == 4 ? gather<4>
                          : gather<0>)(screen, canvas, spp, seed, threads);
}

void find_winners(const Screen& screen, int* ids, int spp, unsigned long long seed, int threads) {
  for_contests(
      screen, spp, seed, threads, [&](const Tile& tile, const Contest<1>& contest, int first, int samples) {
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
