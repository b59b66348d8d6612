// Stochastic rasterization on a GPU, for one camera and one group of samples at a time.
//
// Every sample of every pixel is a 64-bit slot, depth in the high half and Gaussian id in the low half.
// Accepted fragments race for it with atomicMin, so the nearest wins, and the lower id on a tie.
//
// The launcher passes every integer as a long long. Threads never talk to each other except through
// atomics, which is what lets the tests run this very file on a CPU.
#include "cuda/schedule.h"

#include "gradients.h"
#include "random.h"

using namespace ls;

// One Gaussian's rows, in registers.
struct Pose {
  float mean[3], quat[4], scale[3];

  LS_INLINE Pose(const float* means, const float* quats, const float* scales, i64 i) {
    for (int k = 0; k < 3; ++k) mean[k] = means[3 * i + k], scale[k] = scales[3 * i + k];
    for (int k = 0; k < 4; ++k) quat[k] = quats[4 * i + k];
  }
};

// An item is a Gaussian. Writes its footprint and radii.
extern "C" __global__ void project_gaussians(i64 count, const float* means, const float* quats,
                                             const float* scales, const float* opacities,
                                             const float* viewmat, const float* K, i64 width, i64 height,
                                             float near_plane, float far_plane, float radius_clip,
                                             float eps2d, Footprint* footprints, int* radii) {
  const View view = {viewmat, K, int(width), int(height), near_plane, far_plane, radius_clip, eps2d};
  for (i64 i = thread_index(); i < count; i += thread_count()) {
    const Pose pose(means, quats, scales, i);
    Projected out;
    if (!project(view, pose.mean, pose.quat, pose.scale, opacities[i], out)) out = Projected{};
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

// Finds each sample's nearest accepted fragment; with `winners`, the nearest behind those.
extern "C" __global__ void scatter(i64 count, const Footprint* footprints, const int* radii,
                                   const i64* patch_ends, i64 width, i64 height, i64 seed, i64 group,
                                   i64 samples, const u64* winners, u64* slots) {
  const Salt salt = salt_of(u64(seed), int(group));
  share_fragments(count, footprints, radii, patch_ends, int(width), int(height), [&](const Share& share) {
    const unsigned key = gaussian_key(salt, share.id);
    const u64 entry = share.entry();
    share.for_fragments([&](int x, int y, float alpha) {
      const unsigned drawn = draw(pixel_key(salt, x, y), key);
      const int threshold = threshold_of(alpha);
      for (int s = 0; s < samples; ++s) {
        const i64 slot = (s * height + y) * width + x;
        if (!accepts(drawn, s, threshold) || (winners && entry <= winners[slot])) continue;
        if (entry < slots[slot]) atomicMin(slots + slot, entry);  // a stale read costs only a needless atomic
      }
    });
  });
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
      const int id = winner_in(slots[s * pixels + pixel]);
      if (id < 0) continue;
      sum += rows[id * channels + channel];
      hits += 1.0f;
    }
    image[i] = ((group > 0 ? image[i] : 0.0f) + sum) / divisor;
    if (channel == 0) alphas[pixel] = ((group > 0 ? alphas[pixel] : 0.0f) + hits) / divisor;
  }
}

#include "cuda/backward.cu"
