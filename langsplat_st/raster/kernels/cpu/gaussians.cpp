// The per-Gaussian stages and their gradients: projection, with one Gaussian per SIMD lane, and shading.
#include "parallel.h"
#include "stages.h"

#include "../gradients.h"

namespace ls {
namespace {

constexpr long kRun = 8192;  // Gaussians in a job; a multiple of kLanes

// Projects kLanes Gaussians, starting at `first`.
LS_INLINE void project_lanes(const Gaussians& gaussians, long first, const View& view, Footprint* footprints,
                             int* radii) {
  Floats mean[3], quat[4], scale[3];
  load_rows(gaussians.means + 3 * first, mean);
  load_rows(gaussians.quats + 4 * first, quat);
  load_rows(gaussians.scales + 3 * first, scale);
  Projected out;
  const Mask seen = project(view, mean, quat, scale, load(gaussians.opacities + first), out);
  if (!any(seen)) {
    std::memset(footprints, 0, kLanes * sizeof(Footprint));
    std::memset(radii, 0, kLanes * 2 * sizeof(int));
    return;
  }
  const FootprintOf<Floats>& f = out.footprint;
  Floats columns[8] = {f.x, f.y, f.a, f.b, f.c, f.depth, f.y_precision, f.log2_opacity};
  for (Floats& column : columns) column = select(seen, column, Floats{});
  store_rows(columns, reinterpret_cast<float*>(footprints));
  const Ints x = truncate(select(seen, out.radius_x, Floats{})),
             y = truncate(select(seen, out.radius_y, Floats{}));
  for (int i = 0; i < kLanes; ++i) radii[2 * i] = x[i], radii[2 * i + 1] = y[i];
}

// `count` is a multiple of kLanes. It is not inlined, since each copy could round in its own way.
__attribute__((noinline)) void project_run(const Gaussians gaussians, long first, long count, View view,
                                           Footprint* footprints, int* radii) {
  float viewmat[16],
      K[9];  // copies that the outputs cannot alias, so what follows from them is worked out once
  view.viewmat = std::copy_n(view.viewmat, 16, viewmat) - 16, view.K = std::copy_n(view.K, 9, K) - 9;
  for (long i = 0; i < count; i += kLanes)
    project_lanes(gaussians, first + i, view, footprints + i, radii + 2 * i);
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
  project_run({kLanes, means, quats, scales, opacities}, 0, kLanes, view, padded_footprints, padded_radii);
  std::copy_n(padded_footprints, count, footprints);
  std::copy_n(padded_radii, 2 * count, radii);
}

// Like project_run, it is not inlined.
__attribute__((noinline)) void shade_one(int degree, Coefficients<const float> coefficients,
                                         const float* mean, const float* viewmat, float* rgb) {
  shade(degree, coefficients, mean, viewmat, rgb);
}

// Reads the rows `ids` of an [N,kWidth] array, a row to each lane.
template <int kWidth>
LS_INLINE void pick_rows(const float* array, const long (&ids)[kLanes], Floats (&columns)[kWidth]) {
  float rows[kLanes * kWidth];
  for (int lane = 0; lane < kLanes; ++lane)
    std::copy_n(array + ids[lane] * kWidth, kWidth, rows + lane * kWidth);
  load_rows(rows, columns);
}

template <int kWidth>
LS_INLINE void add_rows(const Floats (&columns)[kWidth], const long (&ids)[kLanes], int count, float* array) {
  for (int lane = 0; lane < count; ++lane) {
    for (int k = 0; k < kWidth; ++k) array[ids[lane] * kWidth + k] += columns[k][lane];
  }
}

LS_INLINE FootprintOf<Floats> pick_footprints(const Footprint* footprints, const long (&ids)[kLanes]) {
  Floats f[8];
  pick_rows(reinterpret_cast<const float*>(footprints), ids, f);
  return {f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7]};
}

// Calls body(ids, count) on the Gaussians that are in view, up to kLanes at a time.
template <class Body>
void for_lanes_in_view(long gaussians, const int* radii, int threads, const Body& body) {
  for_runs(gaussians, kRun, threads, [&](int, long begin, long end) {
    long ids[kLanes] = {};
    int count = 0;
    for (long i = begin; i < end; ++i) {
      if (radii[2 * i] > 0) ids[count++] = i;
      if (count == kLanes || (i + 1 == end && count > 0)) {
        body(ids, count);
        count = 0;
      }
    }
  });
}

// The first `count` of `ids` are used.
void project_backward_lanes(const Gaussians& gaussians, const View& view, const Screen& screen,
                            const Footprint* v_footprints, const long (&ids)[kLanes], int count,
                            const GaussianGradients& out) {
  Floats mean[3], quat[4], scale[3], opacity[1];
  pick_rows(gaussians.means, ids, mean);
  pick_rows(gaussians.quats, ids, quat);
  pick_rows(gaussians.scales, ids, scale);
  pick_rows(gaussians.opacities, ids, opacity);
  const GaussianGradient gradient =
      project_backward(view, mean, quat, scale, opacity[0], pick_footprints(screen.footprints, ids),
                       pick_footprints(v_footprints, ids));
  add_rows(gradient.mean, ids, count, out.means);
  add_rows(gradient.quat, ids, count, out.quats);
  add_rows(gradient.scale, ids, count, out.scales);
  add_rows(gradient.opacity, ids, count, out.opacities);
  if (out.affine) add_rows(gradient.affine, ids, count, out.affine);
}

}  // namespace

void project_all(const Gaussians& gaussians, const View& view, Footprint* footprints, int* radii,
                 int threads) {
  const long whole = gaussians.count / kLanes * kLanes;
  for_runs(whole, kRun, threads, [&](int, long begin, long end) {
    project_run(gaussians, begin, end - begin, view, footprints + begin, radii + 2 * begin);
  });
  project_rest(gaussians, whole, view, footprints + whole, radii + 2 * whole);
}

void project_chunks(const Gaussians& gaussians, const int* chunks, long count, const View& view,
                    Footprint* footprints, int* radii, int threads) {
  for_runs(count * kChunk, kRun / 2, threads, [&](int, long begin, long end) {
    for (long i = begin; i < end; i += kChunk)
      project_run(gaussians, long(chunks[i / kChunk]) * kChunk, kChunk, view, footprints + i, radii + 2 * i);
  });
}

void orient_all(const Gaussians& gaussians, const View& view, const int* radii, Shape* shapes, int threads) {
  for_lanes_in_view(gaussians.count, radii, threads, [&](const long (&ids)[kLanes], int count) {
    Floats mean[3], quat[4], scale[3], shape[10];
    pick_rows(gaussians.means, ids, mean);
    pick_rows(gaussians.quats, ids, quat);
    pick_rows(gaussians.scales, ids, scale);
    shape_of(view, mean, quat, scale, shape);
    for (int lane = 0; lane < count; ++lane) shapes[ids[lane]] = {};
    add_rows(shape, ids, count, reinterpret_cast<float*>(shapes));
  });
}

void shade_all(long count, const float* means, Harmonics<const float> sh, int degree, const float* viewmat,
               const int* radii, float* rgb, int threads) {
  for_runs(count, kRun, threads, [&](int, long begin, long end) {
    std::fill(rgb + 3 * begin, rgb + 3 * end, 0.0f);
    for (long i = begin; i < end; ++i) {
      if (radii[2 * i] > 0) shade_one(degree, sh.of(i), means + 3 * i, viewmat, rgb + 3 * i);
    }
  });
}

void shade_listed(const int* ids, long count, const float* means, Harmonics<const float> sh, int degree,
                  const float* viewmat, float* rgb, int threads) {
  for_runs(count, kRun, threads, [&](int, long begin, long end) {
    for (long i = begin; i < end; ++i) {
      const long id = ids[i], next = ids[std::min(i + 8, end - 1)];
      __builtin_prefetch(means + 3 * next);
      for (int k = 0; k < 3 * sh.count; k += 16) __builtin_prefetch(sh.of(next).first + k);
      shade_one(degree, sh.of(id), means + 3 * id, viewmat, rgb + 3 * i);
    }
  });
}

void project_backward_all(const Gaussians& gaussians, const View& view, const Screen& screen,
                          const Footprint* v_footprints, const GaussianGradients& out, int threads) {
  for_lanes_in_view(gaussians.count, screen.radii, threads, [&](const long (&ids)[kLanes], int count) {
    project_backward_lanes(gaussians, view, screen, v_footprints, ids, count, out);
  });
}

void shade_backward_all(long count, const float* means, Harmonics<const float> sh, int degree,
                        const float* viewmat, const float* rgb, const float* v_rgb, Harmonics<float> v_sh,
                        float* v_means, int threads) {
  for_runs(count, kRun, threads, [&](int, long begin, long end) {
    for (long i = begin; i < end; ++i) {
      std::fill_n(v_sh.of(i).first, 3, 0.0f), std::fill_n(v_sh.of(i).others, 3 * (sh.count - 1), 0.0f);
      shade_backward(degree, sh.of(i), means + 3 * i, viewmat, rgb + 3 * i, v_rgb + 3 * i, v_sh.of(i),
                     v_means + 3 * i);
    }
  });
}

}  // namespace ls
