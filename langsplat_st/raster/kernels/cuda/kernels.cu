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

// An item is a Gaussian. Writes its shape, if it is in view.
extern "C" __global__ void orient_gaussians(i64 count, const float* means, const float* quats,
                                            const float* scales, const float* viewmat, const float* K,
                                            const int* radii, float* shapes) {
  for (i64 i = thread_index(); i < count; i += thread_count()) {
    if (radii[2 * i] == 0) continue;
    const Pose pose(means, quats, scales, i);
    float shape[10];
    shape_of({viewmat, K, 0, 0, 0, 0, 0, 0}, pose.mean, pose.quat, pose.scale, shape);
    for (int k = 0; k < 10; ++k) shapes[10 * i + k] = shape[k];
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

// An item is a Gaussian. Adds it to the list for its size, if it is in view.
extern "C" __global__ void list_by_size(i64 count, const Footprint* footprints, const int* radii, int* words,
                                        i64 width, i64 height) {
  const Lists lists = {words, count};
  for (i64 i = thread_index(); i < count; i += thread_count()) {
    if (radii[2 * i] == 0) continue;
    const int area = area_of(box_of(footprints[i], radii + 2 * i, int(width), int(height)));
    // A branch for each list gives each add one address, and so the compiler makes one add of a warp's.
    LS_UNROLL for (int size = kTiny; size < kSizes; ++size) {
      if (size == (area > kTinyArea) + (area > kMediumArea))
        lists.at(size, atomicAdd(words + size, 1)) = int(i);
    }
  }
}

// Finds each sample's nearest accepted fragment; with `winners`, the nearest behind those.
template <Order kOrder>
LS_INLINE void scatter(i64 count, const Footprint* footprints, const int* radii, int* lists, i64 width,
                       i64 height, const Shape* shapes, i64 seed, i64 group, i64 samples, const u64* winners,
                       u64* slots) {
  const Salt salt = salt_of(u64(seed), int(group));
  share_fragments(footprints, radii, {lists, count}, int(width), int(height), [&](const Share& share) {
    const unsigned key = gaussian_key(salt, share.id);
    const Shape shape = kOrder == kCenter ? Shape{} : shapes[share.id];
    const Plane plane(shape, share.g.depth);
    share.for_fragments([&](int x, int y, float alpha) {
      const unsigned drawn = draw(pixel_key(salt, x, y), key);
      const int threshold = threshold_of(alpha);
      for (int s = 0; s < samples; ++s) {
        if (!accepts(drawn, s, threshold)) continue;
        float depth = kOrder == kPlane ? plane.depth_at(share.dx(x), share.dy(y)) : share.g.depth;
        if (kOrder == kVolume) {
          const Passage passage = passage_at(shape, depth, share.dx(x), share.dy(y));
          depth = flight_depth(passage.peak, passage.sigma, alpha, uniform_of(distance_of(drawn, s)));
        }
        const i64 slot = (s * height + y) * width + x;
        const u64 entry = share.entry(depth);
        if (winners && entry <= winners[slot]) continue;
        // Few fragments get this far, and most of those are hidden. A stale read costs only a needless
        // atomic.
        if (entry < slots[slot]) atomicMin(slots + slot, entry);
      }
    });
  });
}

// A kernel for each order, so that the usual one pays for none of the others' registers.
#define LS_SCATTER(name, order)                                                                           \
  extern "C" __global__ void name(i64 count, const Footprint* footprints, const int* radii, int* lists,   \
                                  i64 width, i64 height, const Shape* shapes, i64 seed, i64 group,        \
                                  i64 samples, const u64* winners, u64* slots) {                          \
    scatter<order>(count, footprints, radii, lists, width, height, shapes, seed, group, samples, winners, \
                   slots);                                                                                \
  }
LS_SCATTER(scatter_center, kCenter)
LS_SCATTER(scatter_plane, kPlane)
LS_SCATTER(scatter_volume, kVolume)

// Adds the rows of a group's winners to the sums in `image` and `alphas`, which the first group starts and
// the last turns into means. It reads the slots themselves, so no buffer of ids is made. A pixel is the work
// of 2^shift neighbouring threads, which take its channels in turn.
extern "C" __global__ void gather(i64 pixels, i64 channels, i64 shift, const u64* __restrict__ slots,
                                  i64 group, i64 spp, const float* __restrict__ rows,
                                  float* __restrict__ image, float* __restrict__ alphas) {
  const int remaining = int(spp - group * kGroup), team = 1 << shift;
  const float divisor = remaining <= kGroup ? float(spp) : 1.0f, scale = 1.0f / divisor;
  for (i64 i = thread_index(); i < pixels << shift; i += thread_count()) {
    const i64 pixel = i >> shift;
    const int member = int(i) & (team - 1);
    int ids[kGroup], hits = 0;
    LS_UNROLL for (int s = 0; s < kGroup; ++s) {
      ids[s] = s < remaining ? winner_in(slots[s * pixels + pixel]) : -1;
      hits += ids[s] >= 0;
    }
    float* const out = image + pixel * channels;
    for (int c = member; c < int(channels); c += team) {
      float sum = group > 0 ? out[c] : 0.0f;
      LS_UNROLL for (int s = 0; s < kGroup; ++s) {
        if (ids[s] >= 0) sum += rows[ids[s] * channels + c];
      }
      out[c] = sum * scale;
    }
    if (member == 0) alphas[pixel] = ((group > 0 ? alphas[pixel] : 0.0f) + float(hits)) / divisor;
  }
}

#include "cuda/backward.cu"
