// The stages that treat each Gaussian alone: projection, a Gaussian to a lane, and shading.
#include "parallel.h"
#include "stages.h"

#include "../harmonics.h"

namespace ls {
namespace {

constexpr long kRun = 8192;  // Gaussians in a job; a multiple of kLanes

// Projects kLanes Gaussians, starting at `first`.
void project_lanes(const Gaussians& gaussians, long first, const View& view, Footprint* footprints,
                   int* radii) {
  Floats mean[3], quat[4], scale[3];
  load_rows(gaussians.means + 3 * first, mean);
  load_rows(gaussians.quats + 4 * first, quat);
  load_rows(gaussians.scales + 3 * first, scale);
  Projected out;
  const Mask seen = project(view, mean, quat, scale, load(gaussians.opacities + first), out);
  std::memset(footprints, 0, kLanes * sizeof(Footprint));
  std::memset(radii, 0, kLanes * 2 * sizeof(int));
  if (!any(seen)) return;
  const FootprintOf<Floats>& f = out.footprint;
  for (int i = 0; i < kLanes; ++i) {
    if (!seen[i]) continue;
    footprints[i] = {f.x[i], f.y[i], f.a[i], f.b[i], f.c[i], f.depth[i], f.y_precision[i], f.log2_opacity[i]};
    radii[2 * i] = int(out.radius_x[i]);
    radii[2 * i + 1] = int(out.radius_y[i]);
  }
}

// Projects the Gaussians from `first` on, which are fewer than kLanes, through padded copies.
void project_rest(const Gaussians& gaussians, long first, const View& view, Footprint* footprints,
                  int* radii) {
  const long count = gaussians.count - first;
  float means[3 * kLanes] = {}, quats[4 * kLanes] = {}, scales[3 * kLanes] = {}, opacities[kLanes] = {};
  std::copy_n(gaussians.means + 3 * first, 3 * count, means);
  std::copy_n(gaussians.quats + 4 * first, 4 * count, quats);
  std::copy_n(gaussians.scales + 3 * first, 3 * count, scales);
  std::copy_n(gaussians.opacities + first, count, opacities);
  Footprint padded_footprints[kLanes];
  int padded_radii[2 * kLanes];
  project_lanes({kLanes, means, quats, scales, opacities}, 0, view, padded_footprints, padded_radii);
  std::copy_n(padded_footprints, count, footprints);
  std::copy_n(padded_radii, 2 * count, radii);
}

}  // namespace

void project_all(const Gaussians& gaussians, const View& view, Footprint* footprints, int* radii,
                 int threads) {
  const long whole = gaussians.count / kLanes * kLanes;
  for_runs(whole, kRun, threads, [&](int, long begin, long end) {
    for (long i = begin; i < end; i += kLanes)
      project_lanes(gaussians, i, view, footprints + i, radii + 2 * i);
  });
  project_rest(gaussians, whole, view, footprints + whole, radii + 2 * whole);
}

void shade_all(long count, const float* means, const float* sh, long coefficients, int degree,
               const float* viewmat, const int* radii, float* rgb, int threads) {
  for_runs(count, kRun, threads, [&](int, long begin, long end) {
    float camera[16];  // a copy that `rgb` cannot alias, so its inverse is worked out once
    std::copy_n(viewmat, 16, camera);
    std::fill(rgb + 3 * begin, rgb + 3 * end, 0.0f);
    for (long i = begin; i < end; ++i) {
      if (radii[2 * i] > 0) shade(degree, sh + 3 * coefficients * i, means + 3 * i, camera, rgb + 3 * i);
    }
  });
}

}  // namespace ls
