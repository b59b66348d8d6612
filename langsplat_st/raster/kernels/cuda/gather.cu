// Reads rows [count,units] through ids [samples,pixels] into an image [pixels,units], and back for the
// gradient.
//
// A unit is one channel, or four where the rows allow it. A block takes `per_block` neighbouring pixels, and
// its threads take their units in turn, so neighbouring threads touch neighbouring memory.
#include "cuda/threads.h"

using namespace ls;

template <class Visit>
LS_INLINE void for_units(i64 pixels, i64 units, i64 per_block, const Visit& visit) {
  const i64 first = blockIdx.x * per_block;
  const unsigned items = unsigned(min(per_block, pixels - first) * units);
  for (unsigned i = threadIdx.x; i < items; i += kThreads)
    visit(first + i / unsigned(units), i % unsigned(units));
}

LS_INLINE void add(float& sum, float value) { sum += value; }
LS_INLINE void add(float4& sum, float4 v) { sum.x += v.x, sum.y += v.y, sum.z += v.z, sum.w += v.w; }

LS_INLINE void store_scaled(float* out, float sum, float scale) { *out = sum * scale; }

// A wide image is far larger than the cache, so it is written as a stream and does not push the rows out.
LS_INLINE void store_scaled(float4* out, float4 sum, float scale) {
  __stcs(out, float4{sum.x * scale, sum.y * scale, sum.z * scale, sum.w * scale});
}

// Sums the winners' rows into `image` and counts the hits into `alphas`, if that is given. With `resume` it
// adds to what they hold. Both are then divided by `divisor`. An id past the rows makes its pixel NaN.
template <class Unit>
LS_INLINE void gather(i64 pixels, i64 units, i64 per_block, i64 samples, const int* __restrict__ ids,
                      i64 count, const Unit* __restrict__ rows, bool resume, float divisor,
                      Unit* __restrict__ image, float* __restrict__ alphas) {
  const float mean = 1.0f / divisor;
  for_units(pixels, units, per_block, [&](i64 pixel, unsigned unit) {
    Unit* const out = image + pixel * units + unit;
    Unit sum = resume ? *out : Unit{};
    float hits = 0.0f, scale = mean;
    for (int s = 0; s < samples; ++s) {
      const int id = ids[s * pixels + pixel];
      if (id >= count) {
        scale = __int_as_float(0x7FC00000);
      } else if (id >= 0) {
        add(sum, rows[id * units + unit]), hits += 1.0f;
      }
    }
    store_scaled(out, sum, scale);
    if (alphas && unit == 0) alphas[pixel] = (resume ? alphas[pixel] + hits : hits) / divisor;
  });
}

#define LS_GATHER_KERNEL(name, Unit)                                                                  \
  LS_KERNEL name(i64 pixels, i64 units, i64 per_block, i64 samples, const int* ids, i64 count,        \
                 const Unit* rows, i64 resume, float divisor, Unit* image, float* alphas) {           \
    gather(pixels, units, per_block, samples, ids, count, rows, resume != 0, divisor, image, alphas); \
  }
LS_GATHER_KERNEL(gather_1, float)
LS_GATHER_KERNEL(gather_4, float4)

// Adds each pixel's gradient, over the number of samples, to its winners' rows.
LS_KERNEL gather_backward(i64 pixels, i64 channels, i64 per_block, i64 samples, const int* __restrict__ ids,
                          i64 count, const float* __restrict__ v_image, float* v_rows) {
  for_units(pixels, channels, per_block, [&](i64 pixel, unsigned channel) {
    const float v = v_image[pixel * channels + channel] / float(samples);
    for (int s = 0; s < samples; ++s) {
      const int id = ids[s * pixels + pixel];
      if (id >= 0 && id < count) atomicAdd(v_rows + id * channels + channel, v);
    }
  });
}
