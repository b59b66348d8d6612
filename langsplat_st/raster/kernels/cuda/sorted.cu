// Exact blending, from front to back. Writes `image` [H,W,channels] and `alphas` [H,W].
#include "cuda/front_to_back.h"
#include "cuda/nearest.h"

using namespace ls;

// Centre mode, in which the list is sorted. A block takes one tile and some of the channels.
template <int kWidth>
struct Blend : Light {
  // The padding keeps the rows of neighbouring threads in different banks of shared memory.
  struct alignas(16) Extra {
    float row[kWidth], padding[4];
  };

  const Patch patch;
  const Channels<kWidth> channels;
  const float* rows;
  float sums[kPerLane][kWidth] = {};

  LS_INLINE Blend(const Patch& patch, i64 channels, const float* rows)
      : Light(patch), patch(patch), channels(channels), rows(rows) {}

  LS_INLINE Extra extra(const Record& g) const {
    Extra extra = {};
    channels.load(rows, g.id, extra.row);
    return extra;
  }

  LS_INLINE void visit(const Record& g, const Extra& extra) {
    LS_UNROLL for (int p = 0; p < kPerLane; ++p) {
      const float weight = absorb(light[p], patch.alpha(p, g));
      LS_UNROLL for (int c = 0; c < kWidth; ++c) sums[p][c] += weight * extra.row[c];
    }
  }
};

template <int kWidth>
LS_INLINE void blend_sorted(const Frame& frame, i64 channels, const float* rows, float* image,
                            float* alphas) {
  const Patch patch(frame);
  Blend<kWidth> blend(patch, channels, rows);
  walk_tile(frame, patch, blend);
  LS_UNROLL for (int p = 0; p < kPerLane; ++p) {
    if (!patch.in_image(p)) continue;
    blend.channels.store(image, patch.pixel(p), blend.sums[p]);
    if (blockIdx.y == 0) alphas[patch.pixel(p)] = 1.0f - blend.light[p];
  }
}

// The bounds leave registers for at least two blocks on a multiprocessor, where that spills none.
#if __CUDA_ARCH__ >= 800 && __CUDA_ARCH__ < 1000
constexpr int kWideBlocks = 2;
#else
constexpr int kWideBlocks = 1;
#endif
#define LS_BLEND_KERNEL(width_of_block)                                                          \
  LS_KERNEL __launch_bounds__(kThreads, width_of_block == 4    ? 4                               \
                                        : width_of_block == 16 ? 2                               \
                                                               : kWideBlocks)                    \
      blend_##width_of_block(LS_FRAME_PARAMETERS, i64 channels, const float* rows, float* image, \
                             float* alphas) {                                                    \
    blend_sorted<width_of_block>(LS_FRAME, channels, rows, image, alphas);                       \
  }
LS_BLEND_KERNEL(4)
LS_BLEND_KERNEL(16)
LS_BLEND_KERNEL(32)

// Plane mode, in which each pixel has its own depth order. This is depth peeling: each pass over the tile
// finds and blends every pixel's next kLayers fragments, until all pixels are opaque or have no more.
constexpr int kLayers = 8;

struct Peel : Nearest<1, kLayers> {
  using Extra = Depths<kPlane>;

  const Patch patch;
  const StoredFootprint* footprints;
  const Shape* shapes;
  Entry next[kPerLane] = {};  // every fragment nearer than this entry is already blended

  LS_INLINE Peel(const Patch& patch, const StoredFootprint* footprints, const Shape* shapes)
      : patch(patch), footprints(footprints), shapes(shapes) {}

  LS_INLINE Extra extra(const Record& g) const { return Extra::of(g.id, footprints, shapes); }

  LS_INLINE void visit(const Record& g, const Extra& depths) {
    LS_UNROLL for (int p = 0; p < kPerLane; ++p) {
      const float alpha = patch.alpha(p, g);
      const Entry entry = entry_of(depths.at(g, patch.dx(g.x), patch.dy(p, g.y), alpha, 0.0f), g.id);
      if (alpha > 0.0f && entry >= next[p] && entry < kept[p][0][kLayers - 1]) offer(p, 0, entry);
    }
  }

  // Blends the layers from the latest pass into one pixel. Returns whether the pixel needs another pass.
  LS_INLINE bool blend(int p, i64 channels, const float* rows, float& light, float* out) {
    float weights[kLayers] = {};
    LS_UNROLL for (int k = 0; k < kLayers; ++k) {
      const int id = id_in(kept[p][0][k]);
      if (id < 0) continue;
      const Footprint g = footprints[id];
      // The pass found this fragment above the alpha cut-off, so different rounding here must not drop it.
      const float power = power_at(falloff_of(g), patch.dx(g.x), patch.dy(p, g.y));
      weights[k] = absorb(light, alpha_of(fmaxf(power, kLog2MinAlpha)));
    }
    for (i64 c = 0; c < channels; ++c) {
      float sum = next[p] == 0 ? 0.0f : out[c];
      LS_UNROLL for (int k = 0; k < kLayers; ++k) {
        if (weights[k] > 0.0f) sum += weights[k] * rows[id_in(kept[p][0][k]) * channels + c];
      }
      out[c] = sum;
    }
    next[p] = kept[p][0][kLayers - 1] + 1;
    return kept[p][0][kLayers - 1] != kNoEntry && light >= kOpaque;
  }
};

LS_KERNEL blend_planes(LS_FRAME_PARAMETERS, const StoredFootprint* footprints, const Shape* shapes,
                       i64 channels, const float* rows, float* image, float* alphas) {
  const Frame frame = LS_FRAME;
  const Patch patch(frame);
  Peel peel(patch, footprints, shapes);
  float light[kPerLane];
  bool open[kPerLane], done;
  LS_UNROLL for (int p = 0; p < kPerLane; ++p) light[p] = 1.0f, open[p] = patch.in_image(p);
  do {
    LS_UNROLL for (int p = 0; p < kPerLane; ++p) peel.start(p, 0, open[p]);
    peel.settle();
    walk_tile(frame, patch, peel);
    done = true;
    LS_UNROLL for (int p = 0; p < kPerLane; ++p) {
      if (open[p]) open[p] = peel.blend(p, channels, rows, light[p], image + patch.pixel(p) * channels);
      done &= !open[p];
    }
  } while (!__syncthreads_and(done));
  LS_UNROLL for (int p = 0; p < kPerLane; ++p) {
    if (patch.in_image(p)) alphas[patch.pixel(p)] = 1.0f - light[p];
  }
}
