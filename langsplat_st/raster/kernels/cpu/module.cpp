// Python bindings. They take NumPy views of tensors, write into arrays that the caller owns, and release
// the GIL. They are called through raster/cpu.py.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <utility>

#include "chunks.h"
#include "laps.h"
#include "parallel.h"
#include "stages.h"

namespace nb = nanobind;

namespace {

template <class T, nb::ssize_t... kShape>
using Array = nb::ndarray<T, nb::shape<kShape...>, nb::c_contig, nb::device::cpu>;

using Footprints = Array<float, -1, 8>;
using Radii = Array<int, -1, 2>;
using Shapes = Array<float, -1, 10>;
using Rows = Array<const float, -1, -1>;
using Image = Array<float, -1, -1, -1>;
using Ids = Array<int, -1>;
using Winners = Array<const int, -1, -1, -1>;
using Extents = Array<int, -1, 4>;         // each row is an ls::Extent
using Open = Array<std::int64_t, -1, -1>;  // the ls::Blocks of each tile

ls::Footprint* rows_of(const Footprints& footprints) {
  return reinterpret_cast<ls::Footprint*>(footprints.data());
}

ls::Screen screen_of(const Footprints& footprints, const Radii& radii, size_t width, size_t height) {
  return {long(footprints.shape(0)), rows_of(footprints), radii.data(), int(width), int(height)};
}

// `ids` is empty unless the screen has only some of a scene's Gaussians.
ls::Screen ordered(ls::Screen screen, int order, const Shapes& shapes, const Ids& ids) {
  screen.ids = ids.is_valid() && ids.size() ? ids.data() : nullptr;
  screen.order = ls::Order(order);
  screen.shapes = reinterpret_cast<const ls::Shape*>(shapes.data());
  return screen;
}

void orient(Array<const float, -1, 3> means, Array<const float, -1, 4> quats,
            Array<const float, -1, 3> scales, Array<const float, 4, 4> viewmat, Array<const float, 3, 3> K,
            Radii radii, Shapes shapes, int threads) {
  const nb::gil_scoped_release unlocked;
  ls::orient_all({long(means.shape(0)), means.data(), quats.data(), scales.data(), nullptr},
                 {viewmat.data(), K.data(), 0, 0, 0, 0, 0, 0}, radii.data(),
                 reinterpret_cast<ls::Shape*>(shapes.data()), threads);
}

void project(Array<const float, -1, 3> means, Array<const float, -1, 4> quats,
             Array<const float, -1, 3> scales, Array<const float, -1> opacities,
             Array<const float, 4, 4> viewmat, Array<const float, 3, 3> K, int width, int height,
             float near_plane, float far_plane, float radius_clip, float eps2d, Footprints footprints,
             Radii radii, int threads) {
  const nb::gil_scoped_release unlocked;
  ls::project_all({long(means.shape(0)), means.data(), quats.data(), scales.data(), opacities.data()},
                  {viewmat.data(), K.data(), width, height, near_plane, far_plane, radius_clip, eps2d},
                  rows_of(footprints), radii.data(), threads);
}

long arrange_in_chunks(Array<const float, -1, 3> means, Array<const float, -1, 3> scales,
                       Array<const float, -1> opacities, Ids order, Array<float, -1, 7> bounds, int threads) {
  const nb::gil_scoped_release unlocked;
  return ls::arrange_in_chunks({long(means.shape(0)), means.data(), nullptr, scales.data(), opacities.data()},
                               order.data(), reinterpret_cast<ls::Bounds*>(bounds.data()), threads);
}

long chunks_in_view(Array<const float, -1, 7> bounds, Array<const float, 4, 4> viewmat,
                    Array<const float, 3, 3> K, int width, int height, float near_plane, float far_plane,
                    float radius_clip, float eps2d, Extents extents, int threads) {
  const nb::gil_scoped_release unlocked;
  return ls::chunks_in_view(
      reinterpret_cast<const ls::Bounds*>(bounds.data()), bounds.shape(0),
      {viewmat.data(), K.data(), width, height, near_plane, far_plane, radius_clip, eps2d},
      reinterpret_cast<ls::Extent*>(extents.data()), threads);
}

// Fills `chunks` with the first chunks that touch an open block. Returns their number, and that of those
// tried.
nb::tuple pick_unhidden(Extents extents, Open open, Ids chunks, int) {
  size_t picked = 0, tried = 0;
  for (; tried < extents.shape(0) && picked < chunks.size(); ++tried) {
    const ls::Extent& extent = reinterpret_cast<const ls::Extent*>(extents.data())[tried];
    if (extent.touches(reinterpret_cast<const ls::Blocks*>(open.data()), int(open.shape(1))))
      chunks(picked++) = int(extent.id);
  }
  return nb::make_tuple(picked, tried);
}

void project_chunks(Array<const float, -1, 3> means, Array<const float, -1, 4> quats,
                    Array<const float, -1, 3> scales, Array<const float, -1> opacities, Ids chunks,
                    Array<const float, 4, 4> viewmat, Array<const float, 3, 3> K, int width, int height,
                    float near_plane, float far_plane, float radius_clip, float eps2d, Footprints footprints,
                    Radii radii, int threads) {
  const nb::gil_scoped_release unlocked;
  ls::project_chunks({long(means.shape(0)), means.data(), quats.data(), scales.data(), opacities.data()},
                     chunks.data(), chunks.size(),
                     {viewmat.data(), K.data(), width, height, near_plane, far_plane, radius_clip, eps2d},
                     rows_of(footprints), radii.data(), threads);
}

// `rest` has no coefficients if `sh` has them all.
template <class T, class Coefficients>
ls::Harmonics<T> harmonics_of(const Coefficients& sh, const Coefficients& rest) {
  return {sh.data(), rest.shape(1) ? rest.data() : nullptr, int(sh.shape(1) + rest.shape(1))};
}

void shade_listed(Ids ids, Array<const float, -1, 3> means, Array<const float, -1, -1, 3> sh, int degree,
                  Array<const float, 4, 4> viewmat, Array<float, -1, 3> rgb, int threads) {
  const nb::gil_scoped_release unlocked;
  ls::shade_listed(ids.data(), ids.size(), means.data(), {sh.data(), nullptr, int(sh.shape(1))}, degree,
                   viewmat.data(), rgb.data(), threads);
}

void shade(Array<const float, -1, 3> means, Array<const float, -1, -1, 3> sh,
           Array<const float, -1, -1, 3> rest, int degree, Array<const float, 4, 4> viewmat, Radii radii,
           Array<float, -1, 3> rgb, int threads) {
  const nb::gil_scoped_release unlocked;
  ls::shade_all(means.shape(0), means.data(), harmonics_of<const float>(sh, rest), degree, viewmat.data(),
                radii.data(), rgb.data(), threads);
}

void blend_sorted(Footprints footprints, Radii radii, int order, Shapes shapes, Ids ids, Rows rows,
                  Image image, Image alphas, int threads) {
  const nb::gil_scoped_release unlocked;
  (order == ls::kPlane ? ls::blend_pixel_sorted : ls::blend_sorted)(
      ordered(screen_of(footprints, radii, image.shape(1), image.shape(0)), order, shapes, ids),
      {long(rows.shape(1)), rows.data(), image.data(), alphas.data()}, threads);
}

void blend_stochastic(Footprints footprints, Radii radii, int order, Shapes shapes, Ids ids, Rows rows,
                      int spp, unsigned long long seed, Image image, Image alphas, int threads) {
  const nb::gil_scoped_release unlocked;
  ls::blend_stochastic(
      ordered(screen_of(footprints, radii, image.shape(1), image.shape(0)), order, shapes, ids),
      {long(rows.shape(1)), rows.data(), image.data(), alphas.data()}, spp, seed, threads);
}

void find_winners(Footprints footprints, Radii radii, int order, Shapes shapes, Ids ids,
                  unsigned long long seed, Array<int, -1, -1, -1> winners, int threads) {
  const nb::gil_scoped_release unlocked;
  ls::find_winners(
      ordered(screen_of(footprints, radii, winners.shape(2), winners.shape(1)), order, shapes, ids),
      winners.data(), int(winners.shape(0)), seed, threads);
}

void draw_wave(Footprints footprints, Radii radii, Ids ids, float nearest, float limit, Open open,
               unsigned long long seed, Array<int, -1, -1, -1> winners, int threads) {
  const nb::gil_scoped_release unlocked;
  const ls::Wave wave = {nearest, limit, reinterpret_cast<ls::Blocks*>(open.data())};
  ls::Screen screen = screen_of(footprints, radii, winners.shape(2), winners.shape(1));
  screen.ids = ids.data(), screen.wave = &wave;
  ls::find_winners(screen, winners.data(), int(winners.shape(0)), seed, threads);
}

long list_winners(Ids ids, long gaussians, Ids listed, int threads) {
  const nb::gil_scoped_release unlocked;
  return ls::list_winners(ids.data(), ids.size(), gaussians, listed.data(), threads);
}

// `alphas` may be empty.
void gather(Winners ids, Rows rows, Image image, Image alphas, int threads) {
  const nb::gil_scoped_release unlocked;
  ls::gather_rows(ids.data(), int(ids.shape(0)), int(ids.shape(2)), int(ids.shape(1)),
                  {long(rows.shape(1)), rows.data(), image.data(), alphas.size() ? alphas.data() : nullptr},
                  threads);
}

void blend_sorted_backward(Footprints footprints, Radii radii, Rows rows, Image image, Image alphas,
                           Image v_image, Image v_alphas, Array<float, -1, -1> v_rows,
                           Footprints v_footprints, bool absolute, int threads) {
  const nb::gil_scoped_release unlocked;
  ls::blend_sorted_backward(screen_of(footprints, radii, image.shape(1), image.shape(0)),
                            {long(rows.shape(1)), rows.data(), image.data(), alphas.data()},
                            {v_image.data(), v_alphas.data(), v_rows.data(), rows_of(v_footprints)}, absolute,
                            threads);
}

void blend_stochastic_backward(Footprints footprints, Radii radii, int order, Shapes shapes, Rows rows,
                               int spp, unsigned long long seed, bool replay, Image v_image, Image v_alphas,
                               Array<float, -1, -1> v_rows, Footprints v_footprints, int threads) {
  const nb::gil_scoped_release unlocked;
  ls::blend_stochastic_backward(
      ordered(screen_of(footprints, radii, v_image.shape(1), v_image.shape(0)), order, shapes, {}),
      {long(rows.shape(1)), rows.data(), nullptr, nullptr},
      {v_image.data(), v_alphas.data(), v_rows.data(), rows_of(v_footprints)}, spp, seed, replay, threads);
}

void resolve(Footprints footprints, Radii radii, int order, Shapes shapes, Winners winners, Rows rows,
             Image image, Image alphas, int threads) {
  const nb::gil_scoped_release unlocked;
  ls::blend_resolved(ordered(screen_of(footprints, radii, image.shape(1), image.shape(0)), order, shapes, {}),
                     winners.data(), int(winners.shape(0)),
                     {long(rows.shape(1)), rows.data(), image.data(), alphas.data()}, threads);
}

void resolve_backward(Footprints footprints, Radii radii, int order, Shapes shapes, Winners winners,
                      Rows rows, Image v_image, Image v_alphas, Array<float, -1, -1> v_rows,
                      Footprints v_footprints, int threads) {
  const nb::gil_scoped_release unlocked;
  ls::blend_resolved_backward(
      ordered(screen_of(footprints, radii, v_image.shape(1), v_image.shape(0)), order, shapes, {}),
      winners.data(), int(winners.shape(0)), {long(rows.shape(1)), rows.data(), nullptr, nullptr},
      {v_image.data(), v_alphas.data(), v_rows.data(), rows_of(v_footprints)}, threads);
}

void project_backward(Array<const float, -1, 3> means, Array<const float, -1, 4> quats,
                      Array<const float, -1, 3> scales, Array<const float, -1> opacities,
                      Array<const float, 4, 4> viewmat, Array<const float, 3, 3> K, int width, int height,
                      Footprints footprints, Radii radii, Footprints v_footprints,
                      Array<float, -1, 3> v_means, Array<float, -1, 4> v_quats, Array<float, -1, 3> v_scales,
                      Array<float, -1> v_opacities, Array<float, -1, 12> v_affine, int threads) {
  const nb::gil_scoped_release unlocked;
  ls::project_backward_all(
      {long(means.shape(0)), means.data(), quats.data(), scales.data(), opacities.data()},
      {viewmat.data(), K.data(), width, height, 0, 0, 0, 0}, screen_of(footprints, radii, width, height),
      rows_of(v_footprints),
      {v_means.data(), v_quats.data(), v_scales.data(), v_opacities.data(),
       v_affine.size() ? v_affine.data() : nullptr},
      threads);
}

void shade_backward(Array<const float, -1, 3> means, Array<const float, -1, -1, 3> sh,
                    Array<const float, -1, -1, 3> rest, int degree, Array<const float, 4, 4> viewmat,
                    Rows rgb, Rows v_rgb, Image v_sh, Image v_rest, Array<float, -1, 3> v_means,
                    int threads) {
  const nb::gil_scoped_release unlocked;
  ls::shade_backward_all(means.shape(0), means.data(), harmonics_of<const float>(sh, rest), degree,
                         viewmat.data(), rgb.data(), v_rgb.data(), harmonics_of<float>(v_sh, v_rest),
                         v_means.data(), threads);
}

ls::PhotoPair pair_of(Image render, Image photo, float ssim_share) {
  return {render.data(), photo.data(), int(render.shape(1)), int(render.shape(0)), ssim_share};
}

void photo_loss(Image render, Image photo, float ssim_share, Image losses, Array<float, 3, -1, -1, 3> slopes,
                int threads) {
  const ls::PhotoPair pair = pair_of(render, photo, ssim_share);
  const nb::gil_scoped_release unlocked;
  ls::photo_loss(pair, losses.data(), slopes.data(), threads);
}

void photo_loss_backward(Image render, Image photo, float ssim_share, Array<float, 3, -1, -1, 3> slopes,
                         float v_loss, Image v_render, int threads) {
  const ls::PhotoPair pair = pair_of(render, photo, ssim_share);
  const nb::gil_scoped_release unlocked;
  ls::photo_loss_backward(pair, slopes.data(), v_loss, v_render.data(), threads);
}

bool processor_has_avx2() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
  return false;
#endif
}

}  // namespace

// The extra macro expands LS_MODULE, which CMake sets for each instruction set, before nanobind pastes it.
#define LS_DEFINE_MODULE(name, variable) NB_MODULE(name, variable)

LS_DEFINE_MODULE(LS_MODULE, m) {
  ls::check_signals = [] {
    const nb::gil_scoped_acquire locked;
    if (PyErr_CheckSignals() < 0) throw nb::python_error();
  };
  m.def("project", project);
  m.def("arrange_in_chunks", arrange_in_chunks);
  m.def("chunks_in_view", chunks_in_view);
  m.def("pick_unhidden", pick_unhidden);
  m.def("project_chunks", project_chunks);
  m.def("shade_listed", shade_listed);
  m.def("draw_wave", draw_wave);
  m.def("list_winners", list_winners);
  m.def("orient", orient);
  m.def("shade", shade);
  m.def("blend_sorted", blend_sorted);
  m.def("blend_stochastic", blend_stochastic);
  m.def("find_winners", find_winners);
  m.def("gather", gather);
  m.def("blend_sorted_backward", blend_sorted_backward);
  m.def("blend_stochastic_backward", blend_stochastic_backward);
  m.def("resolve", resolve);
  m.def("resolve_backward", resolve_backward);
  m.def("project_backward", project_backward);
  m.def("shade_backward", shade_backward);
  m.def("photo_loss", photo_loss);
  m.def("photo_loss_backward", photo_loss_backward);
  m.def("take_binning_seconds", [] { return std::exchange(ls::binning_seconds, 0.0); });
  m.def("take_gathering_seconds", [] { return std::exchange(ls::gathering_seconds, 0.0); });
  m.def("processor_has_avx2", processor_has_avx2);
}
