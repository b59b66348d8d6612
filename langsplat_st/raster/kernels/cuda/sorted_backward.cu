// The gradient of sorted blending, by the same front-to-back traversal as the forward pass.
// cpu/sorted_backward.cpp has the formula, and defines `worth`.
//
// The gradient is a sum over the channels, so each thread block handles one tile and a range of channels, as
// in the forward pass. A tile's first block also handles the gradient of alpha. Sums are atomic, so their
// last bits vary from run to run.
#include "cuda/front_to_back.h"

#include "gradients.h"

using namespace ls;

// The forward image and its gradients. The backward pass adds to `v_rows` and `v_footprints`.
struct Gradient {
  const float *image, *alphas, *v_image, *v_alphas;
  float* v_rows;
  Footprint* v_footprints;
};

template <int kWidth>
struct BlendBackward : Light {
  struct alignas(16) Extra {
    float row[kWidth], a, b, c;  // the last three are the conic
  };

  const Patch patch;
  const Channels<kWidth> channels;
  const StoredFootprint* footprints;
  const float* rows;
  const Gradient gradient;
  float v_image[kPerLane][kWidth] = {}, v_alpha[kPerLane] = {};
  float behind[kPerLane] = {};  // the sum of weight * worth over the fragments not yet visited

  LS_INLINE BlendBackward(const Patch& patch, i64 total, const StoredFootprint* footprints, const float* rows,
                          const Gradient& gradient)
      : Light(patch), patch(patch), channels(total), footprints(footprints), rows(rows), gradient(gradient) {
    LS_UNROLL for (int p = 0; p < kPerLane; ++p) {
      if (!patch.in_image(p)) continue;
      float image[kWidth];
      channels.load(gradient.image, patch.pixel(p), image);
      channels.load(gradient.v_image, patch.pixel(p), v_image[p]);
      if (blockIdx.y == 0) v_alpha[p] = gradient.v_alphas[patch.pixel(p)];
      behind[p] = v_alpha[p] * gradient.alphas[patch.pixel(p)];
      LS_UNROLL for (int c = 0; c < kWidth; ++c) behind[p] += v_image[p][c] * image[c];
    }
  }

  LS_INLINE Extra extra(const Record& g) const {
    const Footprint footprint = footprints[g.id];
    Extra extra = {{}, footprint.a, footprint.b, footprint.c};
    channels.load(rows, g.id, extra.row);
    return extra;
  }

  LS_INLINE void visit(const Record& g, const Extra& extra) {
    float alphas[kPerLane], weights[kPerLane];
    bool seen = false;
    LS_UNROLL for (int p = 0; p < kPerLane; ++p) {
      alphas[p] = patch.alpha(p, g);
      weights[p] = absorb(light[p], alphas[p]);
      seen |= weights[p] > 0.0f;
    }
    if (!__ballot_sync(kAllLanes, seen)) return;

    const Footprint conic = {0.0f, 0.0f, extra.a, extra.b, extra.c, 0.0f, 0.0f, 0.0f};
    Moments<float> moments = {};
    float v_row[kWidth] = {};
    LS_UNROLL for (int p = 0; p < kPerLane; ++p) {
      float worth = v_alpha[p];
      LS_UNROLL for (int c = 0; c < kWidth; ++c) {
        worth += v_image[p][c] * extra.row[c];
        v_row[c] += v_image[p][c] * weights[p];
      }
      const float own = weights[p] * worth;
      behind[p] -= own;
      const float v_log_alpha = own - behind[p] * __fdividef(alphas[p], 1.0f - alphas[p]);
      const bool counts = weights[p] > 0.0f && alphas[p] < kNearlyMaxAlpha;
      moments.add(counts ? v_log_alpha : 0.0f, patch.dx(g.x), patch.dy(p, g.y));
      moments.add_absolute(counts ? v_log_alpha : 0.0f, patch.dx(g.x), patch.dy(p, g.y), conic);
    }
    warp_add_to(gradient.v_footprints + g.id, footprint_gradient(conic, moments));
    warp_add_to(gradient.v_rows + g.id * channels.total + channels.first, v_row, channels.used);
  }
};

#define LS_BLEND_BACKWARD_KERNEL(width_of_block)                                                             \
  LS_KERNEL blend_backward_##width_of_block(LS_FRAME_PARAMETERS, const StoredFootprint* footprints,          \
                                            i64 channels, const float* rows, const float* image,             \
                                            const float* alphas, const float* v_image,                       \
                                            const float* v_alphas, float* v_rows, Footprint* v_footprints) { \
    const Frame frame = LS_FRAME;                                                                            \
    const Patch patch(frame);                                                                                \
    BlendBackward<width_of_block> backward(patch, channels, footprints, rows,                                \
                                           {image, alphas, v_image, v_alphas, v_rows, v_footprints});        \
    walk_tile(frame, patch, backward);                                                                       \
  }
LS_BLEND_BACKWARD_KERNEL(4)
LS_BLEND_BACKWARD_KERNEL(16)
LS_BLEND_BACKWARD_KERNEL(32)
