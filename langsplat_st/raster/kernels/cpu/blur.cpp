// The separable filter of SSIM. On a CPU, torch's convolution would take longer than the rest of a training
// step.
#include "parallel.h"
#include "stages.h"

namespace ls {
namespace {

// out[x] is the sum over k of taps[k] * in[x + k * stride].
LS_INLINE void filter_row(const float* in, long stride, const float* taps, int length, int width,
                          float* out) {
  constexpr int kVectors = 4;  // independent sums, to hide the latency of each
  int x = 0;
  for (; x + kVectors * kLanes <= width; x += kVectors * kLanes) {
    Floats sums[kVectors] = {};
    for (int k = 0; k < length; ++k) {
      LS_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] +=
          taps[k] * load(in + k * stride + x + v * kLanes);
    }
    LS_UNROLL for (int v = 0; v < kVectors; ++v) store(out + x + v * kLanes, sums[v]);
  }
  for (; x < width; ++x) {
    float sum = 0.0f;
    for (int k = 0; k < length; ++k) sum += taps[k] * in[k * stride + x];
    out[x] = sum;
  }
}

}  // namespace

void blur_planes(const float* planes, long count, int height, int width, const float* taps, int length,
                 float* out, int threads) {
  const int half = length / 2;
  for_runs(count * height, 64, threads, [&](int, long begin, long end) {
    std::vector<float> padded(width + 2 * half);
    for (long row = begin; row < end; ++row) {
      const int y = int(row % height), above = std::min(y, half), below = std::min(height - 1 - y, half);
      filter_row(planes + (row - above) * width, width, taps + half - above, above + below + 1, width,
                 &padded[half]);
      filter_row(padded.data(), 1, taps, length, width, out + row * width);
    }
  });
}

}  // namespace ls
