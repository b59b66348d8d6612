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

// Writes the colour, which is black out of view. If `won` is given, Gaussians it does not mark are skipped.
LS_KERNEL shade_gaussians(i64 count, const float* means, const float* sh, i64 coefficients, i64 degree,
                          const float* viewmat, const int2* radii, const bool* won, float* rgb) {
  const i64 i = thread_index();
  if (i >= count || (won && !won[i])) return;
  float color[3] = {};
  if (radii[i].x > 0) shade(int(degree), sh + 3 * coefficients * i, means + 3 * i, viewmat, color);
  for (int k = 0; k < 3; ++k) rgb[3 * i + k] = color[k];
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

// Writes the gradients with respect to the mean and the coefficients. `v_sh` must start as zeros.
LS_KERNEL shade_gaussians_backward(i64 count, const float* means, const float* __restrict__ sh,
                                   i64 coefficients, i64 degree, const float* viewmat, const float* rgb,
                                   const float* v_rgb, float* __restrict__ v_sh, float* v_means) {
  const i64 i = thread_index();
  if (i >= count) return;
  shade_backward(int(degree), sh + 3 * coefficients * i, means + 3 * i, viewmat, rgb + 3 * i, v_rgb + 3 * i,
                 v_sh + 3 * coefficients * i, v_means + 3 * i);
}
