// Stochastic rendering. A tile draws its samples one group at a time, so its working memory does not grow
// with the number of samples.
#include <memory>

#include "contest.h"
#include "parallel.h"
#include "sparse_contest.h"

namespace ls {
namespace {

constexpr int kWide = 32;  // the channel count from which an image counts as wide

// The winners of a group of samples in a block.
using Winners = PerPixel<Ints>[kGroup];

// Calls use(tile, block, winners, first sample, samples) for each block and each group of samples, in group
// order. `earlier` is the winners before a wave.
template <class Use>
void for_sample_groups(const Screen& screen, int spp, unsigned long long seed, const int* earlier,
                       int threads, const Use& use) {
  for_tiles(screen, threads, [&]() -> TileWorker {
    const auto sparse = screen.order == kCenter ? std::make_shared<SparseContest>() : nullptr;
    const auto dense = sparse ? nullptr : std::make_shared<NearestAccepted<1>>(Entry::kId);
    return [&, sparse, dense](const Tile& tile, Slabs& slabs) {
      if (screen.wave && slabs.ends.empty()) return;
      Blocks open = 0;
      for (int first = 0; first < spp; first += kGroup) {
        if (first > 0) Interruption::check();
        const int samples = std::min(kGroup, spp - first);
        const Salt salt = salt_of(seed, first / kGroup);
        const int* const planes = earlier ? earlier + long(first) * tile.width * tile.height : nullptr;
        if (sparse) open |= sparse->run(screen, tile, slabs, samples, salt, planes);
        if (dense) dense->run(screen, tile, slabs, samples, salt);
        for_blocks(tile.blocks_in_image() & (screen.wave ? screen.wave->open[tile.index()] : ~Blocks{0}),
                   [&](int block) {
                     Winners winners;
                     for (int s = 0; s < samples; ++s)
                       winners[s] = sparse ? sparse->winners(s, block) : dense->place(s, block).entries;
                     use(tile, block, winners, first, samples);
                   });
      }
      if (screen.wave) screen.wave->open[tile.index()] = open;
    };
  });
}

// Adds the rows of each group's winners to the pixels' sums. The first group initialises the sums, and the
// last divides them into means. kChannels is the channel count if that is small enough to unroll, or else 0.
template <int kChannels>
void gather(const Screen& screen, const Canvas canvas, int spp, unsigned long long seed, int threads) {
  const std::vector<float> empty(canvas.channels);
  const auto add = [canvas, spp, zeros = empty.data()](const Tile tile, int block, const Winners& winners,
                                                       int first, int samples) {
    const long channels = kChannels ? kChannels : canvas.channels;
    const auto row_of = [&](int id) { return id < 0 ? zeros : canvas.rows + id * channels; };
    if (spp == 1) {
      PerPixel<Ints> alphas;
      for (int v = 0; v < kBlockVectors; ++v)
        alphas.vectors[v] = (winners[0].vectors[v] >= 0) & Ints(broadcast(1.0f));
      tile.write(block, alphas, reinterpret_cast<int*>(canvas.alphas));
      return tile.for_pixels(block, [&](int local, long pixel) {
        const int id = winners[0].at(local);
        std::memcpy(canvas.image + pixel * channels, row_of(id), channels * sizeof(float));
      });
    }
    const bool last = first + samples == spp;
    const float scale = last ? 1.0f / float(spp) : 1.0f;
    tile.for_pixels(block, [&](int local, long pixel) {
      const float* rows[kGroup];
      int hits = 0;
      for (int s = 0; s < kGroup; ++s) {
        const int id = s < samples ? winners[s].at(local) : -1;
        rows[s] = row_of(id), hits += id >= 0;
      }
      const float total = (first > 0 ? canvas.alphas[pixel] : 0.0f) + float(hits);
      canvas.alphas[pixel] = last ? total / float(spp) : total;
      float* const out = canvas.image + pixel * channels;
      const float* const before = first > 0 ? out : zeros;
      const auto mean = [&](auto read, long c) {  // in the order of gather_rows, so that the two round alike
        return (read(before + c) + read(rows[0] + c) + read(rows[1] + c) + read(rows[2] + c) +
                read(rows[3] + c)) *
               scale;
      };
      long c = 0;
      if (kChannels == 3) {
        typedef float Pair __attribute__((vector_size(8), aligned(4), may_alias));
        *reinterpret_cast<Pair*>(out) =
            mean([](const float* p) { return *reinterpret_cast<const Pair*>(p); }, 0);
        c = 2;
      }
      for (; c + kLanes <= channels; c += kLanes)
        store(out + c, mean([](const float* p) { return load(p); }, c));
      for (; c < channels; ++c) out[c] = mean([](const float* p) { return *p; }, c);
    });
  };
  for_sample_groups(screen, spp, seed, nullptr, threads, add);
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
  const auto write = [ids](const Tile tile, int block, const Winners& winners, int first, int samples) {
    for (int s = 0; s < samples; ++s)
      tile.write(block, winners[s], ids + long(first + s) * tile.width * tile.height);
  };
  for_sample_groups(screen, spp, seed, screen.wave ? ids : nullptr, threads, write);
}

}  // namespace ls
