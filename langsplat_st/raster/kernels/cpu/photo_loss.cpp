// The two passes of ssim.h, on pictures [H,W,3]. A job is a band of rows.
#include <math.h>

#include "parallel.h"
#include "stages.h"

#include "../ssim.h"

namespace ls {
namespace {

// out[x] is the sum over k of taps[k] * in[x + k * stride].
LS_INLINE void filter_row(const float* in, long stride, const float* taps, int length, long width,
                          float* out) {
  constexpr int kVectors = 4;  // independent sums, to hide the latency of each
  long x = 0;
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

// Filters the kCount quantities that read(index, values) gives, and calls use(index, filtered) for each
// value.
template <int kCount, class Read, class Use>
void filter_picture(const PhotoPair& pair, int threads, const Read read, const Use use) {
  constexpr long kBand = 64, kMargin = 3 * kSsimRadius;
  const long width = 3L * pair.width, height = pair.height;
  float taps[kSsimTaps];
  for (int k = 0; k < kSsimTaps; ++k) taps[k] = ssim_tap(k);
  for_runs(height, kBand, threads, [&](int, long top, long bottom) {
    const long first = std::max(0L, top - kSsimRadius),
               size = (std::min(height, bottom + kSsimRadius) - first) * width;
    static thread_local std::vector<float> room;
    room.resize(kCount * (size + width));
    std::vector<float> padded(width + 2 * kMargin);
    float *const given = room.data(), *const filtered = given + kCount * size;
    LS_INDEPENDENT for (long i = 0; i < size; ++i) {
      float values[kCount];
      read(first * width + i, values);
      LS_UNROLL for (int q = 0; q < kCount; ++q) given[q * size + i] = values[q];
    }
    for (long y = top; y < bottom; ++y) {
      const int above = int(std::min<long>(y, kSsimRadius)),
                below = int(std::min<long>(height - 1 - y, kSsimRadius));
      for (int q = 0; q < kCount; ++q) {
        filter_row(given + q * size + (y - above - first) * width, width, taps + kSsimRadius - above,
                   above + below + 1, width, &padded[kMargin]);
        filter_row(padded.data(), 3, taps, kSsimTaps, width, filtered + q * width);
      }
      LS_INDEPENDENT for (long x = 0; x < width; ++x) {
        float values[kCount];
        LS_UNROLL for (int q = 0; q < kCount; ++q) values[q] = filtered[q * width + x];
        use(y * width + x, values);
      }
    }
  });
}

}  // namespace

void photo_loss(const PhotoPair& pair, float* losses, float* slopes, int threads) {
  const long count = 3L * pair.width * pair.height;
  filter_picture<kSsimMoments>(
      pair, threads,
      [pair](long i, float (&moments)[kSsimMoments]) {
        ssim_moments(pair.render[i], pair.photo[i], moments);
      },
      [=](long i, const float (&means)[kSsimMoments]) {
        float own[kSsimSlopes];
        losses[i] = loss_at(pair.render[i], pair.photo[i], means, pair.ssim_share, own);
        LS_UNROLL for (int q = 0; q < kSsimSlopes; ++q) slopes[q * count + i] = own[q];
      });
}

void photo_loss_backward(const PhotoPair& pair, const float* slopes, float v_loss, float* v_render,
                         int threads) {
  const long count = 3L * pair.width * pair.height;
  const float scale = v_loss / float(count);
  filter_picture<kSsimSlopes>(
      pair, threads,
      [=](long i, float (&own)[kSsimSlopes]) {
        LS_UNROLL for (int q = 0; q < kSsimSlopes; ++q) own[q] = slopes[q * count + i];
      },
      [=](long i, const float (&filtered)[kSsimSlopes]) {
        v_render[i] = scale * loss_gradient(pair.render[i], pair.photo[i], filtered, pair.ssim_share);
      });
}

}  // namespace ls
