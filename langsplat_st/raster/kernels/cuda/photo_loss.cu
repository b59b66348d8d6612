// The two passes of ssim.h, on pictures [H,W,3]. A block takes one tile of one channel.
#include "cuda/lists.h"

#include "ssim.h"

using namespace ls;

// Filters the kCount quantities that read(index, values) gives, and calls use(index, filtered) for the tile.
template <int kCount, class Read, class Use>
LS_INLINE void filter_tile(i64 width, i64 height, const Read& read, const Use& use) {
  constexpr int kWide = kTileWidth + 2 * kSsimRadius, kHigh = kTileHeight + 2 * kSsimRadius;
  __shared__ float given[kCount][kHigh][kWide], along[kCount][kHigh][kTileWidth];
  const int left = blockIdx.x % tiles_across(width) * kTileWidth,
            top = blockIdx.x / tiles_across(width) * kTileHeight;
  for (int i = threadIdx.x; i < kHigh * kWide; i += kThreads) {
    const int x = left + i % kWide - kSsimRadius, y = top + i / kWide - kSsimRadius;
    float values[kCount] = {};
    if (x >= 0 && x < width && y >= 0 && y < height) read((y * width + x) * 3 + blockIdx.y, values);
    LS_UNROLL for (int q = 0; q < kCount; ++q) given[q][i / kWide][i % kWide] = values[q];
  }
  __syncthreads();
  const int column = lane_index();
  for (int row = threadIdx.x / kWarp; row < kHigh; row += kWarps) {
    LS_UNROLL for (int q = 0; q < kCount; ++q) {
      float sum = 0.0f;
      LS_UNROLL for (int k = 0; k < kSsimTaps; ++k) sum += ssim_tap(k) * given[q][row][column + k];
      along[q][row][column] = sum;
    }
  }
  __syncthreads();
  for (int row = threadIdx.x / kWarp; row < kTileHeight; row += kWarps) {
    float sums[kCount] = {};
    LS_UNROLL for (int q = 0; q < kCount; ++q) {
      LS_UNROLL for (int k = 0; k < kSsimTaps; ++k) sums[q] += ssim_tap(k) * along[q][row + k][column];
    }
    if (left + column < width && top + row < height)
      use(((top + row) * width + left + column) * 3 + blockIdx.y, sums);
  }
}

// Writes `losses` [H,W,3] and `slopes` [3,H,W,3].
LS_KERNEL photo_loss(i64 width, i64 height, const float* __restrict__ render, const float* __restrict__ photo,
                     float ssim_share, float* losses, float* slopes) {
  filter_tile<kSsimMoments>(
      width, height,
      [&](i64 i, float (&moments)[kSsimMoments]) { ssim_moments(render[i], photo[i], moments); },
      [&](i64 i, const float (&means)[kSsimMoments]) {
        float own[kSsimSlopes];
        losses[i] = loss_at(render[i], photo[i], means, ssim_share, own);
        LS_UNROLL for (int q = 0; q < kSsimSlopes; ++q) slopes[q * 3 * width * height + i] = own[q];
      });
}

// Writes the gradient of the mean loss, times `*v_loss`.
LS_KERNEL photo_loss_backward(i64 width, i64 height, const float* __restrict__ render,
                              const float* __restrict__ photo, float ssim_share,
                              const float* __restrict__ slopes, const float* v_loss, float* v_render) {
  const i64 count = 3 * width * height;
  const float scale = *v_loss / float(count);
  filter_tile<kSsimSlopes>(
      width, height,
      [&](i64 i, float (&own)[kSsimSlopes]) {
        LS_UNROLL for (int q = 0; q < kSsimSlopes; ++q) own[q] = slopes[q * count + i];
      },
      [&](i64 i, const float (&filtered)[kSsimSlopes]) {
        v_render[i] = scale * loss_gradient(render[i], photo[i], filtered, ssim_share);
      });
}
