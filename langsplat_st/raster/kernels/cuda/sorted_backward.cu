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
  // With few channels there is room to sum a Gaussian's gradient over the block's warps in shared memory: its
  // footprint's, and then its row's. A large Gaussian then gets an eighth as many additions from each tile.
  static constexpr bool kSumsInBlock = kWidth == 4;
  static constexpr int kSums = 8 + kWidth;

  struct alignas(16) Extra {
    float row[kWidth], a, b, c;                                           // the last three are the conic
    alignas(kSumsInBlock ? 16 : 4) float sums[kSumsInBlock ? kSums : 1];  // no load of the conic touches them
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
    Extra extra = {{}, footprint.a, footprint.b, footprint.c, {}};
    channels.load(rows, g.id, extra.row);
    return extra;
  }

  LS_INLINE void visit(const Record& g, Extra& extra) {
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
    warp_add_to(kSumsInBlock ? reinterpret_cast<Footprint*>(extra.sums) : gradient.v_footprints + g.id,
                footprint_gradient(conic, moments));
    warp_add_to(kSumsInBlock ? extra.sums + 8 : v_row_of(g.id), v_row, channels.used);
  }

  LS_INLINE float* v_row_of(i64 id) const { return gradient.v_rows + id * channels.total + channels.first; }

  // Neighbouring threads take one Gaussian's sums, so that their additions coalesce.
  LS_INLINE void add_sums(const Record* batch, const Extra* extras, int size) const {
    for (int i = threadIdx.x; kSumsInBlock && i < size * kSums; i += kThreads) {
      const int k = i % kSums, id = batch[i / kSums].id;
      const float sum = extras[i / kSums].sums[k];
      if (sum != 0.0f)
        atomicAdd(k < 8 ? reinterpret_cast<float*>(gradient.v_footprints + id) + k : v_row_of(id) + (k - 8),
                  sum);
    }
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
    walk_tile(frame, patch, backward,                                                                        \
              [&](const Record* batch, const BlendBackward<width_of_block>::Extra* extras, int size) {       \
                backward.add_sums(batch, extras, size);                                                      \
              });                                                                                            \
  }
LS_BLEND_BACKWARD_KERNEL(4)
LS_BLEND_BACKWARD_KERNEL(16)
LS_BLEND_BACKWARD_KERNEL(32)
