// Stochastic rasterization on a GPU, for one camera and one group of samples at a time.
//
// Every sample of every pixel is a 64-bit slot, depth in the high half and Gaussian id in the low half.
// Accepted fragments race for it with atomicMin, so the nearest wins, and the lower id on a tie.
//
// The launcher passes every integer as a long long. Threads never talk to each other except through
// atomicMin, which is what lets the tests run this very file on a CPU.
#include "cuda/scalar.h"

#include "harmonics.h"
#include "projection.h"
#include "random.h"

using namespace ls;
using i64 = long long;
using u64 = unsigned long long;

constexpr int kWarp = 32;
constexpr int kTinyArea = 64;  // a box of up to this many pixels is one thread's work
constexpr int kPatch = 32;     // a larger box is cut into squares of this side, one warp's work each

// Every kernel strides over its items, so any grid is right, and none need be sized from the GPU's data.
LS_INLINE i64 thread_index() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
LS_INLINE i64 thread_count() { return i64(gridDim.x) * blockDim.x; }

LS_INLINE int patches_along(int pixels) { return (pixels + kPatch - 1) / kPatch; }
LS_INLINE int area_of(const Box& box) { return (box.x1 - box.x0) * (box.y1 - box.y0); }

struct Target {
  u64* slots;  // [samples,H,W]
  int width, height, samples;
  Salt salt;
};

// Offers a Gaussian to pixels first, first + step, ... of a box, counted along its rows.
LS_INLINE void offer(const Target& target, const Footprint& g, unsigned id, const Box& box, int first,
                     int step) {
  const Falloff falloff = falloff_of(g);
  const unsigned key = gaussian_key(target.salt, id);
  const u64 entry = (u64(__float_as_uint(g.depth)) << 32) | id;
  const int columns = box.x1 - box.x0, area = area_of(box);
  for (int i = first; i < area; i += step) {
    const int x = box.x0 + i % columns, y = box.y0 + i / columns;
    const float alpha = alpha_at(falloff, float(x) + 0.5f - g.x, float(y) + 0.5f - g.y);
    if (alpha == 0.0f) continue;
    const unsigned drawn = draw(pixel_key(target.salt, x, y), key);
    const int threshold = threshold_of(alpha);
    for (int s = 0; s < target.samples; ++s) {
      u64* slot = target.slots + (i64(s) * target.height + y) * target.width + x;
      // Slots only fall, so a stale read costs at most a needless atomic.
      if (accepts(drawn, s, threshold) && entry < *slot) atomicMin(slot, entry);
    }
  }
}

// An item is a Gaussian. Writes its footprint and radii.
extern "C" __global__ void project_gaussians(i64 count, const float* means, const float* quats,
                                             const float* scales, const float* opacities,
                                             const float* viewmat, const float* K, i64 width, i64 height,
                                             float near_plane, float far_plane, float radius_clip,
                                             float eps2d, Footprint* footprints, int* radii) {
  const View view = {viewmat, K, int(width), int(height), near_plane, far_plane, radius_clip, eps2d};
  for (i64 i = thread_index(); i < count; i += thread_count()) {
    const float mean[3] = {means[3 * i], means[3 * i + 1], means[3 * i + 2]};
    const float quat[4] = {quats[4 * i], quats[4 * i + 1], quats[4 * i + 2], quats[4 * i + 3]};
    const float scale[3] = {scales[3 * i], scales[3 * i + 1], scales[3 * i + 2]};
    Projected out;
    if (!project(view, mean, quat, scale, opacities[i], out)) out = Projected{};
    footprints[i] = out.footprint;
    radii[2 * i] = int(out.radius_x);
    radii[2 * i + 1] = int(out.radius_y);
  }
}

// An item is a Gaussian. Writes its colour, or black if it is out of view.
extern "C" __global__ void shade_gaussians(i64 count, const float* means, const float* sh, i64 coefficients,
                                           i64 degree, const float* viewmat, const int* radii, float* rgb) {
  for (i64 i = thread_index(); i < count; i += thread_count()) {
    rgb[3 * i] = rgb[3 * i + 1] = rgb[3 * i + 2] = 0.0f;
    if (radii[2 * i] > 0) shade(int(degree), sh + 3 * coefficients * i, means + 3 * i, viewmat, rgb + 3 * i);
  }
}

// An item is a Gaussian. Writes how many patches it needs: none if it is tiny.
extern "C" __global__ void count_patches(i64 count, const Footprint* footprints, const int* radii, i64 width,
                                         i64 height, i64* patches) {
  for (i64 i = thread_index(); i < count; i += thread_count()) {
    const Box box = box_of(footprints[i], radii + 2 * i, int(width), int(height));
    patches[i] =
        area_of(box) > kTinyArea ? patches_along(box.x1 - box.x0) * patches_along(box.y1 - box.y0) : 0;
  }
}

// Draws the tiny Gaussians, a thread each, and then the patches of the others, a warp each.
// `patch_ends` is the running sum of count_patches.
extern "C" __global__ void scatter(i64 count, const Footprint* footprints, const int* radii,
                                   const i64* patch_ends, i64 width, i64 height, i64 seed, i64 group,
                                   i64 samples, u64* slots) {
  const Target target = {slots, int(width), int(height), int(samples), salt_of(u64(seed), int(group))};
  for (i64 i = thread_index(); i < count; i += thread_count()) {
    if (radii[2 * i] == 0) continue;
    const Footprint g = footprints[i];
    const Box box = box_of(g, radii + 2 * i, target.width, target.height);
    if (area_of(box) <= kTinyArea) offer(target, g, unsigned(i), box, 0, 1);
  }

  const i64 total = count > 0 ? patch_ends[count - 1] : 0;
  for (i64 patch = thread_index() / kWarp; patch < total; patch += thread_count() / kWarp) {
    i64 id = 0;  // the first Gaussian whose patches end after this one
    for (i64 last = count - 1; id < last;) {
      const i64 middle = (id + last) / 2;
      if (patch_ends[middle] > patch) {
        last = middle;
      } else {
        id = middle + 1;
      }
    }
    const Footprint g = footprints[id];
    const Box box = box_of(g, radii + 2 * id, target.width, target.height);
    const int index = int(patch_ends[id] - 1 - patch), columns = patches_along(box.x1 - box.x0);
    const int x = box.x0 + index % columns * kPatch, y = box.y0 + index / columns * kPatch;
    const Box part = {x, y, min(x + kPatch, box.x1), min(y + kPatch, box.y1)};
    offer(target, g, unsigned(id), part, int(threadIdx.x % kWarp), kWarp);
  }
}

// An item is one channel of one pixel. Adds the rows of a group's winners to the sums in `image` and
// `alphas`, which the first group starts and the last turns into means.
extern "C" __global__ void gather(i64 pixels, i64 channels, const u64* slots, i64 group, i64 spp,
                                  const float* rows, float* image, float* alphas) {
  const int remaining = int(spp - group * kGroup), samples = min(remaining, kGroup);
  const float divisor = remaining <= kGroup ? float(spp) : 1.0f;
  for (i64 i = thread_index(); i < pixels * channels; i += thread_count()) {
    const i64 pixel = i / channels, channel = i - pixel * channels;
    float sum = 0.0f, hits = 0.0f;
    for (int s = 0; s < samples; ++s) {
      const int id = int(unsigned(slots[s * pixels + pixel]));  // an empty slot is all ones: -1
      if (id < 0) continue;
      sum += rows[id * channels + channel];
      hits += 1.0f;
    }
    image[i] = ((group > 0 ? image[i] : 0.0f) + sum) / divisor;
    if (channel == 0) alphas[pixel] = ((group > 0 ? alphas[pixel] : 0.0f) + hits) / divisor;
  }
}
