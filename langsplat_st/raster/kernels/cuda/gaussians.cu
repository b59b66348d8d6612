// The kernels in which a thread takes one Gaussian: projection, colour, and their gradients.
#include "cuda/threads.h"

#include "depths.h"
#include "gradients.h"

using namespace ls;

// One Gaussian's rows, in registers.
struct Pose {
  float mean[3], quat[4], scale[3];

  LS_INLINE Pose(const float* means, const float* quats, const float* scales, i64 i) {
    for (int k = 0; k < 3; ++k) mean[k] = means[3 * i + k], scale[k] = scales[3 * i + k];
    for (int k = 0; k < 4; ++k) quat[k] = quats[4 * i + k];
  }
};

// Writes the footprint and the radii, which are zero out of view.
LS_KERNEL project_gaussians(i64 count, const float* means, const float* quats, const float* scales,
                            const float* opacities, const float* viewmat, const float* K, i64 width,
                            i64 height, float near_plane, float far_plane, float radius_clip, float eps2d,
                            StoredFootprint* footprints, int2* radii) {
  const i64 i = thread_index();
  if (i >= count) return;
  const View view = {viewmat, K, int(width), int(height), near_plane, far_plane, radius_clip, eps2d};
  const Pose pose(means, quats, scales, i);
  Projected out;
  if (!project(view, pose.mean, pose.quat, pose.scale, opacities[i], out)) out = Projected{};
  footprints[i] = {out.footprint};
  radii[i] = {int(out.radius_x), int(out.radius_y)};
}

// Writes the shape of a Gaussian in view.
LS_KERNEL orient_gaussians(i64 count, const float* means, const float* quats, const float* scales,
                           const float* viewmat, const float* K, const int2* radii, float* shapes) {
  const i64 i = thread_index();
  if (i >= count || radii[i].x == 0) return;
  const Pose pose(means, quats, scales, i);
  float shape[10];
  shape_of({viewmat, K, 0, 0, 0, 0, 0, 0}, pose.mean, pose.quat, pose.scale, shape);
  for (int k = 0; k < 10; ++k) shapes[10 * i + k] = shape[k];
}

// A thread that read its own Gaussian's coefficients would share no cache line with the rest of its warp. So
// the warp copies those of half of its Gaussians at a time through shared memory, a row after a row. The
// first coefficients are few, and are left out.
struct Staging {
  static constexpr int kRows = kWarp / 2,
                       kStride = 3 * (kMaxHarmonics - 1) + 1;  // odd, to spread over the banks
  float rows[kRows][kStride];

  // Calls copy(row, column, stored) for the first `width` floats of each row in `wanted`. The rows start at
  // Gaussian `first`.
  template <class T, class Copy>
  LS_INLINE void for_floats(const Harmonics<T>& sh, i64 first, unsigned wanted, int width, const Copy& copy) {
    T* const stored = sh.of(first).others;
    const int stride = int(sh.of(1).others - sh.of(0).others);
    for (int column = lane_index(); column < width; column += kWarp) {
      _Pragma("unroll 4") for (int row = 0; row < kRows; ++row) {
        if (wanted >> row & 1) copy(row, column, stored[row * stride + column]);
      }
    }
  }

  // The whole warp must call it.
  LS_INLINE void load(const Harmonics<const float>& sh, i64 first, unsigned wanted, int degree) {
    __syncwarp();
    for_floats(sh, first, wanted, 3 * degree * (degree + 2),
               [&](int row, int column, const float& stored) { rows[row][column] = stored; });
    __syncwarp();
  }
};

// Writes the colour, which is black out of view. If `won` is given, Gaussians it does not mark are skipped.
LS_KERNEL shade_gaussians(i64 count, const float* means, const float* __restrict__ sh,
                          const float* __restrict__ rest, i64 coefficients, i64 degree, const float* viewmat,
                          const int2* radii, const bool* won, float* rgb) {
  __shared__ Staging stagings[kWarps];
  Staging& staging = stagings[threadIdx.x / kWarp];
  const Harmonics<const float> all = {sh, rest, int(coefficients)};
  const i64 i = thread_index();
  const int lane = lane_index();
  const bool is_written = i < count && (!won || won[i]), is_shaded = is_written && radii[i].x > 0;
  const unsigned shaded = __ballot_sync(kAllLanes, is_shaded);
  float color[3] = {};
  for (int start = 0; start < kWarp; start += Staging::kRows) {
    staging.load(all, i - lane + start, shaded >> start, int(degree));
    if (is_shaded && lane >= start && lane < start + Staging::kRows)
      shade(int(degree), {all.of(i).first, staging.rows[lane - start]}, means + 3 * i, viewmat, color);
  }
  for (int k = 0; k < 3 && is_written; ++k) rgb[3 * i + k] = color[k];
}

// Adds to the gradients of a Gaussian in view. `v_affine` may be null.
LS_KERNEL project_gaussians_backward(i64 count, const float* means, const float* quats, const float* scales,
                                     const float* opacities, const float* viewmat, const float* K, i64 width,
                                     i64 height, const StoredFootprint* footprints, const int2* radii,
                                     const Footprint* v_footprints, float* v_means, float* v_quats,
                                     float* v_scales, float* v_opacities, float* v_affine) {
  const i64 i = thread_index();
  if (i >= count || radii[i].x == 0) return;
  const View view = {viewmat, K, int(width), int(height), 0, 0, 0, 0};
  const Pose pose(means, quats, scales, i);
  const GaussianGradient out =
      project_backward(view, pose.mean, pose.quat, pose.scale, opacities[i], footprints[i], v_footprints[i]);
  for (int k = 0; k < 3; ++k) v_means[3 * i + k] += out.mean[k], v_scales[3 * i + k] += out.scale[k];
  for (int k = 0; k < 4; ++k) v_quats[4 * i + k] += out.quat[k];
  v_opacities[i] += out.opacity[0];
  if (!v_affine) return;
  LS_UNROLL for (int k = 0; k < 12; ++k) v_affine[12 * i + k] += out.affine[k];
}

// Writes the gradients with respect to the mean and the coefficients.
LS_KERNEL shade_gaussians_backward(i64 count, const float* means, const float* __restrict__ sh,
                                   const float* __restrict__ rest, i64 coefficients, i64 degree,
                                   const float* viewmat, const float* rgb, const float* v_rgb,
                                   float* __restrict__ v_sh, float* __restrict__ v_rest, float* v_means) {
  __shared__ Staging stagings[kWarps];
  Staging& staging = stagings[threadIdx.x / kWarp];
  const Harmonics<const float> all = {sh, rest, int(coefficients)};
  const Harmonics<float> v_all = {v_sh, v_rest, int(coefficients)};
  const i64 i = thread_index();
  const int lane = lane_index(), used = int(3 * degree * (degree + 2));
  const bool counts = i < count && has_color_gradient(rgb + 3 * i, v_rgb + 3 * i);
  const unsigned counting = __ballot_sync(kAllLanes, counts), existing = __ballot_sync(kAllLanes, i < count);
  float v_first[3] = {}, v_mean[3] = {};
  for (int start = 0; start < kWarp; start += Staging::kRows) {
    staging.load(all, i - lane + start, counting >> start, int(degree));
    if (counts && lane >= start && lane < start + Staging::kRows) {
      float* const row = staging.rows[lane - start];  // each coefficient is replaced by its gradient
      shade_backward(int(degree), {all.of(i).first, row}, means + 3 * i, viewmat, rgb + 3 * i, v_rgb + 3 * i,
                     {v_first, row}, v_mean);
    }
    __syncwarp();
    staging.for_floats(v_all, i - lane + start, existing >> start, 3 * (all.count - 1),
                       [&](int row, int column, float& stored) {
                         stored = column < used && (counting >> (start + row) & 1) ? staging.rows[row][column]
                                                                                   : 0.0f;
                       });
  }
  LS_UNROLL for (int k = 0; k < 3; ++k) {
    if (i < count) v_all.of(i).first[k] = v_first[k], v_means[3 * i + k] = v_mean[k];
  }
}
