// The gradient of stochastic rendering. cpu/stochastic_backward.cpp explains the two estimators. A fragment's
// `worth` is the loss's gradient with respect to its blending weight. Sums are atomic, so their last bits
// vary from run to run.
#include "cuda/winners.h"

#include "gradients.h"

using namespace ls;

LS_WINNERS_KERNELS(two_winners_center, kCenter, 2)
LS_WINNERS_KERNELS(two_winners_plane, kPlane, 2)

// For each sample, adds the pixel's gradient to the gradient of the winner's row, and uses the winner's worth
// as its v_log_alpha. If `seconds` is given, the worth of the second nearest accepted fragment is subtracted
// first. Otherwise the worth is saved in `worths`, for the replay kernels.
//
// Each pixel is handled by a team of 2^shift neighbouring lanes. The lanes interleave the channels, so that
// reads of a row coalesce.
LS_KERNEL credit_winners(i64 width, i64 height, i64 channels, i64 shift, i64 samples, float weight,
                         const int* __restrict__ winners, const int* __restrict__ seconds,
                         const StoredFootprint* __restrict__ footprints, const float* __restrict__ rows,
                         const float* __restrict__ v_image, const float* __restrict__ v_alphas, float* v_rows,
                         Footprint* v_footprints, float* worths) {
  const i64 pixels = width * height, pixel = thread_index() >> shift;
  const int team = 1 << shift, member = threadIdx.x & (team - 1);
  for (i64 s = 0; s < samples; ++s) {
    const i64 slot = s * pixels + pixel;
    const int id = pixel < pixels ? winners[slot] : -1, second = id >= 0 && seconds ? seconds[slot] : -1;
    float worth = 0.0f;
    for (i64 c = member; id >= 0 && c < channels; c += team) {
      const float v = weight * v_image[pixel * channels + c];
      worth += v * (rows[id * channels + c] - (second >= 0 ? rows[second * channels + c] : 0.0f));
      atomicAdd(v_rows + id * channels + c, v);
    }
    for (int step = team / 2; step > 0; step /= 2) worth += __shfl_xor_sync(kAllLanes, worth, step);
    if (member > 0 || id < 0) continue;
    if (second < 0) worth += weight * v_alphas[pixel];  // otherwise this term cancels in the difference
    if (worths) worths[slot] = worth;

    const Footprint g = footprints[id];
    const int y = int(pixel) / int(width), x = int(pixel) - y * int(width);
    const float dx = float(x) + 0.5f - g.x, dy = float(y) + 0.5f - g.y;
    if (is_capped(g, dx, dy)) continue;
    Moments<float> moments = {};
    moments.add(worth, dx, dy);
    moments.add_absolute(worth, dx, dy, g);
    const Footprint part = footprint_gradient(g, moments);
    Footprint* const out = v_footprints + id;
    atomicAdd(&out->x, part.x), atomicAdd(&out->y, part.y), atomicAdd(&out->log2_opacity, part.log2_opacity);
    atomicAdd(&out->a, part.a), atomicAdd(&out->b, part.b), atomicAdd(&out->c, part.c);
    atomicAdd(&out->depth, part.depth), atomicAdd(&out->y_precision, part.y_precision);
  }
}

// The replay estimator's second pass: each fragment gets -worth * alpha / (1 - alpha) from every sample whose
// winner lies behind it. `kept` holds those winners, so the traversal stops once it has passed them.
template <Order kOrder>
struct Replay : Nearest<kGroup, 1> {
  struct Extra {
    Footprint footprint;
    Depths<kOrder> depths;
  };

  const Patch patch;
  const StoredFootprint* footprints;
  const Shape* shapes;
  Footprint* v_footprints;
  float worth[kPerLane][kGroup];

  LS_INLINE Replay(const Frame& frame, const Patch& patch, const StoredFootprint* footprints,
                   const Shape* shapes, int samples, const int* winners, const float* worths,
                   Footprint* v_footprints)
      : patch(patch), footprints(footprints), shapes(shapes), v_footprints(v_footprints) {
    LS_UNROLL for (int p = 0; p < kPerLane; ++p) {
      LS_UNROLL for (int s = 0; s < kGroup; ++s) {
        const int sample = blockIdx.y * kGroup + s;
        const i64 slot = sample * frame.pixels() + patch.pixel(p);
        const int id = sample < samples && patch.in_image(p) ? winners[slot] : -1;
        kept[p][s][0] = id < 0 ? 0 : entry_at(p, id);
        worth[p][s] = id < 0 ? 0.0f : worths[slot];
      }
    }
    settle();
  }

  LS_INLINE Entry entry_at(int p, unsigned id) const {
    const Footprint g = footprints[id];
    if (kOrder == kCenter) return entry_of(g.depth, id);
    return entry_of(Plane(shapes[id], g.depth).depth_at(patch.dx(g.x), patch.dy(p, g.y)), id);
  }

  LS_INLINE Extra extra(const Record& g) const {
    return {footprints[g.id], Depths<kOrder>::of(g.id, footprints, shapes)};
  }

  LS_INLINE void visit(const Record& g, const Extra& extra) {
    Moments<float> moments = {};
    bool charged = false;
    LS_UNROLL for (int p = 0; p < kPerLane; ++p) {
      const float alpha = patch.alpha(p, g), dx = patch.dx(g.x), dy = patch.dy(p, g.y);
      const Entry entry = entry_of(extra.depths.at(g, dx, dy, alpha, 0.0f), g.id);
      float behind = 0.0f;
      LS_UNROLL for (int s = 0; s < kGroup; ++s) {
        if (entry < kept[p][s][0] && id_in(kept[p][s][0]) != int(g.id)) behind += worth[p][s];
      }
      if (behind == 0.0f || alpha == 0.0f || alpha >= kNearlyMaxAlpha) continue;
      const float v_log_alpha = __fdividef(-behind * alpha, 1.0f - alpha);
      moments.add(v_log_alpha, dx, dy);
      moments.add_absolute(v_log_alpha, dx, dy, extra.footprint);
      charged = true;
    }
    if (__ballot_sync(kAllLanes, charged)) {
      warp_add_to(v_footprints + g.id, footprint_gradient(extra.footprint, moments));
    }
  }
};

// A block takes one tile and one group of samples (blockIdx.y).
#define LS_REPLAY_KERNEL(name, order)                                                                      \
  LS_KERNEL name(LS_FRAME_PARAMETERS, const StoredFootprint* footprints, const Shape* shapes, i64 samples, \
                 const int* winners, const float* worths, Footprint* v_footprints) {                       \
    const Frame frame = LS_FRAME;                                                                          \
    const Patch patch(frame);                                                                              \
    Replay<order> replay(frame, patch, footprints, shapes, int(samples), winners, worths, v_footprints);   \
    walk_tile(frame, patch, replay);                                                                       \
  }
LS_REPLAY_KERNEL(replay_center, kCenter)
LS_REPLAY_KERNEL(replay_plane, kPlane)
