// The CPU stages, each for one camera. Arrays are dense and row-major; the caller has checked their shapes.
#pragma once
#include "simd.h"

#include "../depths.h"

namespace ls {

struct Gaussians {
  long count;
  const float *means, *quats, *scales, *opacities;  // [N,3], [N,4], [N,3], [N]
};

// The projected Gaussians of one camera.
struct Screen {
  long count;
  const Footprint* footprints;  // [N]
  const int* radii;             // [N,2]
  int width, height;
  Order order = kCenter;
  const Shape* shapes = nullptr;  // [N], for plane and volume modes
};

// The values to blend, a row for each Gaussian, and the output image.
struct Canvas {
  long channels;
  const float* rows;  // [N,D]
  float* image;       // [H,W,D]
  float* alphas;      // [H,W]
};

void project_all(const Gaussians& gaussians, const View& view, Footprint* footprints, int* radii,
                 int threads);

// Writes the shapes of the Gaussians that are in view.
void orient_all(const Gaussians& gaussians, const View& view, const int* radii, Shape* shapes, int threads);

// `sh` is [N,coefficients,3] and `rgb` is [N,3]. Gaussians out of view are black.
void shade_all(long count, const float* means, const float* sh, long coefficients, int degree,
               const float* viewmat, const int* radii, float* rgb, int threads);

void blend_sorted(const Screen& screen, const Canvas& canvas, int threads);

// Sorted blending in plane mode, where each pixel has its own depth order.
void blend_pixel_sorted(const Screen& screen, const Canvas& canvas, int threads);

void blend_stochastic(const Screen& screen, const Canvas& canvas, int spp, unsigned long long seed,
                      int threads);

// `ids` is [spp,H,W].
void find_winners(const Screen& screen, int* ids, int spp, unsigned long long seed, int threads);

// Writes the mean of the rows that `ids` [spp,H,W] indexes. `canvas.alphas` may be null.
void gather_rows(const int* ids, int spp, int width, int height, const Canvas& canvas, int threads);

// The gradients of a Canvas. A backward pass reads `image` and `alphas`, and adds to `rows` and `footprints`.
struct CanvasGradient {
  const float *image, *alphas;  // [H,W,D], [H,W]
  float* rows;                  // [N,D]
  Footprint* footprints;        // [N]
};

// The canvas's image and alphas are inputs here: they must hold the output of blend_sorted.
void blend_sorted_backward(const Screen& screen, const Canvas& canvas, const CanvasGradient& gradient,
                           int threads);

// Only the canvas's rows are read.
void blend_stochastic_backward(const Screen& screen, const Canvas& canvas, const CanvasGradient& gradient,
                               int spp, unsigned long long seed, bool replay, int threads);

struct GaussianGradients {
  float *means, *quats, *scales, *opacities;
};

// Adds to `out`.
void project_backward_all(const Gaussians& gaussians, const View& view, const Screen& screen,
                          const Footprint* v_footprints, const GaussianGradients& out, int threads);

// `rgb` is what shade_all made. Writes v_sh and v_means.
void shade_backward_all(long count, const float* means, const float* sh, long coefficients, int degree,
                        const float* viewmat, const float* rgb, const float* v_rgb, float* v_sh,
                        float* v_means, int threads);

// Filters each of `count` planes [H,W] along both axes, with zeros outside.
void blur_planes(const float* planes, long count, int height, int width, const float* taps, int length,
                 float* out, int threads);

}  // namespace ls
