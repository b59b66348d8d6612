// Gathers rows [count,units] by ids [samples,pixels] into an image [pixels,units], and scatters the gradient
// back.
//
// A unit is one channel, or four where the rows' alignment allows float4. Each pixel is handled by a team of
// 2^shift neighbouring lanes. The lanes interleave the pixel's units, so that memory accesses coalesce.
#include "cuda/threads.h"

using namespace ls;

constexpr int kInFlight = 4;  // units that a lane loads together, so that their latencies overlap

LS_INLINE void add(float& sum, float value) { sum += value; }
LS_INLINE void add(float4& sum, float4 v) { sum.x += v.x, sum.y += v.y, sum.z += v.z, sum.w += v.w; }

LS_INLINE void store_scaled(float* out, float sum, float scale) { *out = sum * scale; }

// A wide image is far larger than the cache, so streaming stores keep it from evicting the rows.
LS_INLINE void store_scaled(float4* out, float4 sum, float scale) {
  __stcs(out, float4{sum.x * scale, sum.y * scale, sum.z * scale, sum.w * scale});
}

// Sums the winners' rows into `image`, and counts the samples that have a winner into `alphas`, unless that
// is null. With `resume`, the sums continue from the values already there. Both outputs are then divided by
// `divisor`. An id of `count` or more makes its pixel NaN.
template <class Unit>
LS_INLINE void gather(i64 pixels, i64 units, i64 shift, i64 samples, const int* __restrict__ ids, i64 count,
                      const Unit* __restrict__ rows, bool resume, float divisor, Unit* __restrict__ image,
                      float* __restrict__ alphas) {
  const i64 pixel = thread_index() >> shift;
  if (pixel >= pixels) return;
  const int team = 1 << shift, member = threadIdx.x & (team - 1);
  for (int first = member; first < units; first += kInFlight * team) {
    Unit* const out = image + pixel * units + first;
    const int left = int(units) - first;
    Unit sums[kInFlight] = {};
    LS_UNROLL for (int k = 0; k < kInFlight; ++k) {
      if (resume && k * team < left) sums[k] = out[k * team];
    }
    float hits = 0.0f, scale = 1.0f / divisor;
    for (int s = 0; s < samples; ++s) {
      const int id = ids[s * pixels + pixel];
      if (id >= count) scale = __int_as_float(0x7FC00000);
      if (id < 0 || id >= count) continue;
      hits += 1.0f;
      LS_UNROLL for (int k = 0; k < kInFlight; ++k) {
        if (k * team < left) add(sums[k], rows[id * units + first + k * team]);
      }
    }
    LS_UNROLL for (int k = 0; k < kInFlight; ++k) {
      if (k * team < left) store_scaled(out + k * team, sums[k], scale);
    }
    if (alphas && first == 0) alphas[pixel] = (resume ? alphas[pixel] + hits : hits) / divisor;
  }
}

#define LS_GATHER_KERNEL(name, Unit)                                                                         \
  LS_KERNEL name(i64 pixels, i64 units, i64 shift, i64 samples, const int* ids, i64 count, const Unit* rows, \
                 i64 resume, float divisor, Unit* image, float* alphas) {                                    \
    gather(pixels, units, shift, samples, ids, count, rows, resume != 0, divisor, image, alphas);            \
  }
LS_GATHER_KERNEL(gather_1, float)
LS_GATHER_KERNEL(gather_4, float4)

// Adds each pixel's gradient, divided by the number of samples, to the gradients of its winners' rows.
LS_KERNEL gather_backward(i64 pixels, i64 channels, i64 shift, i64 samples, const int* __restrict__ ids,
                          i64 count, const float* __restrict__ v_image, float* v_rows) {
  const i64 pixel = thread_index() >> shift;
  if (pixel >= pixels) return;
  const int team = 1 << shift, member = threadIdx.x & (team - 1);
  for (int s = 0; s < samples; ++s) {
    const int id = ids[s * pixels + pixel];
    if (id < 0 || id >= count) continue;
    for (int c = member; c < channels; c += team) {
      atomicAdd(v_rows + id * channels + c, v_image[pixel * channels + c] / float(samples));
    }
  }
}
