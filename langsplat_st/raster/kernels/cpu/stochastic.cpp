// Stochastic rendering. A tile draws its samples one group at a time, so its working memory does not grow
// with the number of samples.
#include <memory>

#include "contest.h"
#include "parallel.h"

namespace ls {
namespace {

constexpr int kWide = 32;  // the channel count from which an image counts as wide

// Calls use(tile, nearest, first sample, samples) for each tile and each group of samples, in group order.
template <class Use>
void for_sample_groups(const Screen& screen, int spp, unsigned long long seed, int threads, const Use& use) {
  for_tiles(screen, threads, [&]() -> TileWorker {
    return [&, nearest = std::make_shared<NearestAccepted<1>>(Entry::kId)](const Tile& tile, Slabs& slabs) {
      for (int first = 0; first < spp; first += kGroup) {
        if (first > 0) Interruption::check();
        const int samples = std::min(kGroup, spp - first);
        nearest->run(screen, tile, slabs, samples, salt_of(seed, first / kGroup));
        use(tile, *nearest, first, samples);
      }
    };
  });
}

// Adds the rows of each group's winners to the pixels' sums. The first group initialises the sums, and the
// last divides them into means. kChannels is the channel count if that is small enough to unroll, or else 0.
template <int kChannels>
void gather(const Screen& screen, const Canvas canvas, int spp, unsigned long long seed, int threads) {
  const std::vector<float> zeros(canvas.channels);
  for_sample_groups(screen, spp, seed, threads,
                    [&](const Tile& tile, const NearestAccepted<1>& nearest, int first, int samples) {
                      const long channels = kChannels ? kChannels : canvas.channels;
                      const bool last = first + samples == spp;
                      const float scale = last ? 1.0f / float(spp) : 1.0f;
                      for_blocks(tile.blocks_in_image(), [&](int block) {
                        tile.for_pixels(block, [&](int local, long pixel) {
                          const float* rows[kGroup];
                          float hits = first > 0 ? canvas.alphas[pixel] : 0.0f;
                          for (int s = 0; s < kGroup; ++s) {
                            const int id = s < samples ? nearest.winner(s, block, local) : -1;
                            rows[s] = id < 0 ? zeros.data() : canvas.rows + id * channels;
                            hits += id >= 0;
                          }
                          canvas.alphas[pixel] = last ? hits / float(spp) : hits;
                          float* const out = canvas.image + pixel * channels;
                          if (spp == 1) return void(std::memcpy(out, rows[0], channels * sizeof(float)));
                          const float* const before = first > 0 ? out : zeros.data();
                          const auto mean = [&](auto read, long c) {
                            return (read(before + c) + ((read(rows[0] + c) + read(rows[1] + c)) +
                                                        (read(rows[2] + c) + read(rows[3] + c)))) *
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
  // A wide image is limited by memory bandwidth. So find all the ids first, which take little room by
  // comparison, and then write the image once, in order.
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
  for_sample_groups(screen, spp, seed, threads,
                    [&](const Tile& tile, const NearestAccepted<1>& nearest, int first, int samples) {
                      for (int s = 0; s < samples; ++s) {
                        int* const plane = ids + long(first + s) * screen.width * screen.height;
                        for_blocks(tile.blocks_in_image(), [&](int block) {
                          tile.for_pixels(block, [&](int local, long pixel) {
                            plane[pixel] = nearest.winner(s, block, local);
                          });
                        });
                      }
                    });
}

}  // namespace ls
