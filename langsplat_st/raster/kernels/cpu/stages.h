// The CPU stages, each for one camera. Arrays are dense and row-major; the caller has checked their shapes.
#pragma once
#include "simd.h"

#include "../projection.h"

namespace ls {

struct Gaussians {
  long count;
  const float *means, *quats, *scales, *opacities;  // [N,3], [N,4], [N,3], [N]
};

// What projection made of a scene.
struct Screen {
  long count;
  const Footprint* footprints;  // [N]
  const int* radii;             // [N,2]
  int width, height;
};

// A row of values for each Gaussian, and the picture to be made of them.
struct Canvas {
  long channels;
  const float* rows;  // [N,D]
  float* image;       // [H,W,D]
  float* alphas;      // [H,W]
};

void project_all(const Gaussians& gaussians, const View& view, Footprint* footprints, int* radii,
                 int threads);

// `sh` is [N,coefficients,3] and `rgb` is [N,3]. Gaussians out of view are black.
void shade_all(long count, const float* means, const float* sh, long coefficients, int degree,
               const float* viewmat, const int* radii, float* rgb, int threads);

void blend_sorted(const Screen& screen, const Canvas& canvas, int threads);

void blend_stochastic(const Screen& screen, const Canvas& canvas, int spp, unsigned long long seed,
                      int threads);

// `ids` is [spp,H,W].
void find_winners(const Screen& screen, int* ids, int spp, unsigned long long seed, int threads);

}  // namespace ls
