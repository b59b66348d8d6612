// The CPU stages, each for one camera. Arrays are dense and row-major; the caller has checked their shapes.
#pragma once
#include <cstdint>

#include "simd.h"

#include "../depths.h"
#include "../harmonics.h"

namespace ls {

struct Gaussians {
  long count;
  const float *means, *quats, *scales, *opacities;  // [N,3], [N,4], [N,3], [N]
};

using Blocks = std::uint64_t;  // a set of a tile's blocks: see blocks.h

// One of several passes that draw a frame from near to far. It has the Gaussians in a range of depths.
struct Wave {
  float nearest, limit;
  Blocks* open;  // for each tile, the blocks in which a sample has no winner yet
};

// The projected Gaussians of one camera.
struct Screen {
  long count;
  const Footprint* footprints;  // [N]
  const int* radii;             // [N,2]
  int width, height;
  Order order = kCenter;
  const Shape* shapes = nullptr;  // [N], for plane and volume modes
  // [N], if these are some of a scene's Gaussians in any order: their ids in that scene. Random numbers,
  // ties, winners and a canvas's rows then go by those ids. There is no backward pass for such a screen.
  const int* ids = nullptr;
  const Wave* wave = nullptr;

  LS_INLINE unsigned id_of(unsigned index) const { return ids ? ids[index] : index; }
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

constexpr int kChunk = 128;  // the Gaussians in a chunk: see chunks.h

// The same for the listed chunks of `gaussians`, one after another.
void project_chunks(const Gaussians& gaussians, const int* chunks, long count, const View& view,
                    Footprint* footprints, int* radii, int threads);

// Writes the shapes of the Gaussians that are in view.
void orient_all(const Gaussians& gaussians, const View& view, const int* radii, Shape* shapes, int threads);

// `rgb` is [N,3]. Gaussians out of view are black.
void shade_all(long count, const float* means, Harmonics<const float> sh, int degree, const float* viewmat,
               const int* radii, float* rgb, int threads);

// The same for a list of Gaussians. `rgb` is [count,3].
void shade_listed(const int* ids, long count, const float* means, Harmonics<const float> sh, int degree,
                  const float* viewmat, float* rgb, int threads);

void blend_sorted(const Screen& screen, const Canvas& canvas, int threads);

// Sorted blending in plane mode, where each pixel has its own depth order.
void blend_pixel_sorted(const Screen& screen, const Canvas& canvas, int threads);

void blend_stochastic(const Screen& screen, const Canvas& canvas, int spp, unsigned long long seed,
                      int threads);

// `ids` is [spp,H,W]. A wave keeps the winners that are already there, and updates its open blocks.
void find_winners(const Screen& screen, int* ids, int spp, unsigned long long seed, int threads);

// Lists the Gaussians that are among `count` ids, in ascending order, and replaces each id with its place in
// that list. An id of -1 stays. Returns the list's length.
long list_winners(int* ids, long count, long gaussians, int* listed, int threads);

// Writes the mean of the rows that `ids` [spp,H,W] indexes. `canvas.alphas` may be null.
void gather_rows(const int* ids, int spp, int width, int height, const Canvas& canvas, int threads);

// The gradients of a Canvas. A backward pass reads `image` and `alphas`, and adds to `rows` and `footprints`.
struct CanvasGradient {
  const float *image, *alphas;  // [H,W,D], [H,W]
  float* rows;                  // [N,D]
  Footprint* footprints;        // [N]
};

// The canvas's image and alphas are inputs here: they must hold the output of blend_sorted. Without
// `absolute`, the absolute sums of gradients.h may be left out.
void blend_sorted_backward(const Screen& screen, const Canvas& canvas, const CanvasGradient& gradient,
                           bool absolute, int threads);

// Only the canvas's rows are read.
void blend_stochastic_backward(const Screen& screen, const Canvas& canvas, const CanvasGradient& gradient,
                               int spp, unsigned long long seed, bool replay, int threads);

// Resolves `winners` [spp,H,W], which index the screen and the canvas's rows. `spp` is at most kMostResolved.
void blend_resolved(const Screen& screen, const int* winners, int spp, const Canvas& canvas, int threads);

// Only the canvas's rows are read.
void blend_resolved_backward(const Screen& screen, const int* winners, int spp, const Canvas& canvas,
                             const CanvasGradient& gradient, int threads);

struct GaussianGradients {
  float *means, *quats, *scales, *opacities;
  float* affine;  // [N,12], or null: see gradients.h
};

// Adds to `out`.
void project_backward_all(const Gaussians& gaussians, const View& view, const Screen& screen,
                          const Footprint* v_footprints, const GaussianGradients& out, int threads);

// `rgb` is what shade_all made. Writes v_sh and v_means.
void shade_backward_all(long count, const float* means, Harmonics<const float> sh, int degree,
                        const float* viewmat, const float* rgb, const float* v_rgb, Harmonics<float> v_sh,
                        float* v_means, int threads);

struct PhotoPair {
  const float *render, *photo;  // [H,W,3]
  int width, height;
  float ssim_share;
};

// Writes `losses` [H,W,3] and `slopes` [3,H,W,3], as ssim.h says.
void photo_loss(const PhotoPair& pair, float* losses, float* slopes, int threads);

// Writes the gradient of the mean loss, times `v_loss`.
void photo_loss_backward(const PhotoPair& pair, const float* slopes, float v_loss, float* v_render,
                         int threads);

}  // namespace ls
