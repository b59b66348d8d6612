// Reads rows through a buffer of ids.
#include "laps.h"
#include "parallel.h"
#include "stages.h"

namespace ls {
namespace {

// A job is a band of image rows, processed in vertical strips, so that the per-Gaussian values which
// neighbouring pixels share stay in the cache.
constexpr int kBand = 32, kStrip = 128;

// Writes the mean of one pixel's winning rows, kCount values of type T at a time. It starts at channel c, and
// advances c until less than a whole step remains.
template <class T, int kCount>
LS_INLINE void mean_strips(const float* const* rows, int hits, float scale, long channels, long& c,
                           float* out) {
  constexpr long kEach = sizeof(T) / sizeof(float);
  for (; c + kCount * kEach <= channels; c += kCount * kEach) {
    T sums[kCount] = {};
    for (int s = 0; s < hits; ++s) {
      LS_UNROLL for (int k = 0; k < kCount; ++k) {
        T value;
        std::memcpy(&value, rows[s] + c + k * kEach, sizeof value);
        sums[k] += value;
      }
    }
    LS_UNROLL for (int k = 0; k < kCount; ++k) {
      const T mean = sums[k] * scale;
      std::memcpy(out + c + k * kEach, &mean, sizeof mean);
    }
  }
}

// kChannels is the channel count if that is small enough to unroll, or else 0.
template <int kChannels>
void gather(const int* ids, int spp, int width, int height, const Canvas canvas, int threads) {
  const std::vector<float> zeros(canvas.channels);
  const long pixels = long(width) * height;
  const int strip = kChannels ? width : kStrip;
  for_runs(height, kBand, threads, [&](int, long top, long bottom) {
    const long channels = kChannels ? kChannels : canvas.channels;
    const float scale = 1.0f / float(spp);
    std::vector<const float*> rows(spp);
    const auto draw = [&](long pixel) {
      float* const out = canvas.image + pixel * channels;
      int hits = 0;
      if (spp == 1) {
        hits = ids[pixel] >= 0;
        std::memcpy(out, hits ? canvas.rows + ids[pixel] * channels : zeros.data(), channels * sizeof(float));
      } else {
        for (int s = 0; s < spp; ++s) {
          const int id = ids[s * pixels + pixel];
          rows[hits] = canvas.rows + std::max(id, 0) * channels;
          hits += id >= 0;
        }
        long c = 0;
        mean_strips<Floats, 8>(rows.data(), hits, scale, channels, c, out);
        mean_strips<Floats, 1>(rows.data(), hits, scale, channels, c, out);
        mean_strips<float, kChannels ? kChannels : 1>(rows.data(), hits, scale, channels, c, out);
      }
      if (canvas.alphas) canvas.alphas[pixel] = float(hits) / float(spp);
    };
    for (int left = 0; left < width; left += strip) {
      for (long y = top; y < bottom; ++y) {
        for (int x = left; x < std::min(left + strip, width); ++x) draw(y * width + x);
      }
    }
  });
}

}  // namespace

long list_winners(int* ids, long count, long gaussians, int* listed, int threads) {
  // A bit for each Gaussian, after one for the id -1. A Gaussian's place is the number of bits before its
  // own.
  std::vector<std::uint64_t> won(gaussians / 64 + 1);
  std::vector<int> before(won.size());
  won[0] = 1;
  for (long i = 0; i < count; ++i) {
    const unsigned bit = ids[i] + 1;
    if (!(won[bit / 64] >> bit % 64 & 1)) won[bit / 64] |= std::uint64_t{1} << bit % 64;
  }
  int length = -1;
  for (size_t word = 0; word < won.size(); ++word) {
    before[word] = length;
    for (std::uint64_t bits = won[word]; bits; bits &= bits - 1, ++length) {
      if (length >= 0) listed[length] = int(64 * word) + __builtin_ctzll(bits) - 1;
    }
  }
  for_runs(count, 65536, threads, [&](int, long begin, long end) {
    for (long i = begin; i < end; ++i) {
      const unsigned bit = ids[i] + 1;
      ids[i] = before[bit / 64] + __builtin_popcountll(won[bit / 64] & ((std::uint64_t{1} << bit % 64) - 1));
    }
  });
  return length;
}

void gather_rows(const int* ids, int spp, int width, int height, const Canvas& canvas, int threads) {
  const Lap lap(gathering_seconds);
  (canvas.channels == 1   ? gather<1>
   : canvas.channels == 3 ? gather<3>
                          : gather<0>)(ids, spp, width, height, canvas, threads);
}

}  // namespace ls
