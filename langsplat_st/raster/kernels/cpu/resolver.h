// One thread's work on a resolved block: lists its candidates, and finds their weights at its pixels.
#pragma once
#include <vector>

#include "blocks.h"

#include "../resolving.h"

namespace ls {

using Block = PerPixel<Floats>;
constexpr int kMostCandidates = kWindow * kMostResolved;

#define LS_EACH_VECTOR LS_UNROLL for (int v = 0; v < kBlockVectors; ++v)

class Resolver {
 public:
  // After `run`. Candidates are in the order of their centres' depths.
  int count = 0;
  int ids[kMostCandidates + kLanes];
  Block alphas[kMostCandidates], weights[kMostCandidates];  // before `raised`, and before `scale`
  Block depths[kMostCandidates];                            // in plane mode only
  Block xs, ys, covered, scale;  // the pixels' centres, the sum of their weights, and `normaliser`
  bool has_background;
  long pixels[kBlockPixels];  // their places in the image, or -1

  Resolver(const Screen& screen, const int* winners, int spp)
      : screen_(screen), winners_(winners), spp_(spp) {
    for (int p = 0; p < kBlockPixels; ++p) {
      const Offset at = block_pixel(p);
      block_[p] = at.y * screen.width + at.x, block_xs_.set(p, at.x + 0.5f), block_ys_.set(p, at.y + 0.5f);
    }
    for (int v = 0; v < kHalf; ++v) {
      const Floats x = block_xs_.vectors[v] - 2.0f, y = block_ys_.vectors[v] - 2.0f;
      terms_[v] = {-kLog2e * x, -kLog2e * y, -0.5f * kLog2e * x * x, -kLog2e * x * y, -0.5f * kLog2e * y * y};
    }
  }

  LS_INLINE void run(int column, int row) {
    const int x = corner_of(column), y = corner_of(row);
    LS_EACH_VECTOR xs.vectors[v] = block_xs_.vectors[v] + float(x),
                   ys.vectors[v] = block_ys_.vectors[v] + float(y);
    list(x, y);
    screen_.order == kPlane ? weigh_by_pixel(x + 2.0f, y + 2.0f) : weigh(x + 2.0f, y + 2.0f);
    LS_EACH_VECTOR scale.vectors[v] = normaliser(covered.vectors[v], has_background);
  }

  LS_INLINE Floats raised(int k, int v) const { return raised_alpha(alphas[k].vectors[v], boosts_[k]); }

  // In plane mode: where candidate `j` is in front of `k`.
  LS_INLINE Mask is_nearer(int j, int k, int v) const {
    return j < k ? depths[j].vectors[v] <= depths[k].vectors[v] : depths[j].vectors[v] < depths[k].vectors[v];
  }

 private:
  static constexpr int kSlots = 4096, kHalf = kBlockVectors / 2;
  struct Terms {
    Floats x, y, xx, xy, yy;
  } terms_[kHalf];
  const Screen screen_;
  const int* const winners_;
  const int spp_;
  int block_[kBlockPixels];
  Block block_xs_, block_ys_;
  std::uint64_t stamp_ = 0, slots_[kSlots] = {};  // the ids that this block has met, under its stamp
  int found_[kMostCandidates + 1];
  alignas(32) float keys_[kMostCandidates + kLanes], boosts_[kMostCandidates + kLanes] = {};

  LS_INLINE void list(int x, int y) {
    const int width = screen_.width, height = screen_.height;
    const long corner = long(y) * width + x, plane = long(width) * height;
    const std::uint64_t stamp = stamp_ += std::uint64_t{1} << 32;
    int met = 0, signs = 0;
    // Without a branch, since whether an id is new cannot be predicted.
    const auto meet = [&](int id) {
      std::uint64_t& slot = slots_[unsigned(id) * 0x9E3779B1u >> 20];
      const std::uint64_t entry = stamp | unsigned(id);
      found_[met] = id, met += (slot != entry) & (id >= 0), slot = entry, signs |= id;
    };
    if (x >= 2 && y >= 2 && x + 5 < width && y + 5 < height) {
      for (int s = 0; s < spp_; ++s) {
        const int* const at = winners_ + s * plane + corner;
        if (count == 0 && is_empty(at)) {  // as the block before was
          signs = -1;
          continue;
        }
        _Pragma("GCC unroll 44") for (int i = 0; i < kWindow; ++i)
            meet((at + window_pixel(i).y * long(width))[window_pixel(i).x]);
      }
      for (int p = 0; p < kBlockPixels; ++p) pixels[p] = corner + block_[p];
    } else {
      for (int i = 0; i < kWindow * spp_; ++i) {
        const Offset at = window_pixel(i % kWindow);
        meet(winners_[i / kWindow * plane + long(clamped(y + at.y, height)) * width +
                      clamped(x + at.x, width)]);
      }
      for (int p = 0; p < kBlockPixels; ++p) {
        const Offset at = block_pixel(p);
        const bool is_in = unsigned(x + at.x) < unsigned(width) && unsigned(y + at.y) < unsigned(height);
        pixels[p] = is_in ? corner + block_[p] : -1;
      }
    }
    count = met, has_background = signs < 0;
    sort();
  }

  // Whether the square around a window has no winner.
  LS_INLINE bool is_empty(const int* corner) const {
    Ints all = ~Ints{}, some;
    LS_UNROLL for (int i = 0; i < 64; i += kLanes) {
      std::memcpy(&some, corner + (i / 8 - 2) * long(screen_.width) + i % 8 - 2, sizeof some);
      all &= some;
    }
    return !any(all >= 0);
  }

  // Each candidate's place is the number that are nearer.
  LS_INLINE void sort() {
    for (int k = 0; k < count; ++k) keys_[k] = screen_.footprints[found_[k]].depth;
    store(keys_ + count, broadcast(0.0f));
    int sum = 0;
    for (int first = 0; first < count; first += 2 * kLanes) {
      const Floats own[2] = {load(keys_ + first), load(keys_ + std::min(first + kLanes, count))};
      Ints ranks[2] = {};
      for (int j = 0; j < count; ++j) ranks[0] -= keys_[j] < own[0], ranks[1] -= keys_[j] < own[1];
      int places[2 * kLanes];
      std::memcpy(places, ranks, sizeof places);
      for (int k = first; k < std::min(count, first + 2 * kLanes); ++k)
        ids[places[k - first]] = found_[k], sum += places[k - first];
    }
    if (2 * sum == count * (count - 1)) return;
    // Two depths are equal, or two ids shared a slot and one was listed twice.
    const Footprint* const g = screen_.footprints;
    std::sort(found_, found_ + count,
              [g](int a, int b) { return g[a].depth != g[b].depth ? g[a].depth < g[b].depth : a < b; });
    count = int(std::unique_copy(found_, found_ + count, ids) - ids);
  }

  // log2(alpha) is a quadratic in a pixel's offset from the middle of the block. Its even and its odd terms
  // each serve two opposite pixels.
  LS_INLINE Block alphas_of(const Footprint g, float middle_x, float middle_y) const {
    const float dy = middle_y - g.y, pull_x = g.a * (middle_x - g.x) + g.b * dy, across = pull_x / g.a;
    const float down = g.y_precision * dy, pull_y = g.b * across + down;
    const float middle =
        (__builtin_fminf(g.log2_opacity, 0.0f) + 127.0f) - 0.5f * kLog2e * (pull_x * across + down * dy);
    Block own;
    LS_UNROLL for (int v = 0; v < kHalf; ++v) {
      const Terms& t = terms_[v];
      const Floats even = middle + t.xx * g.a + t.xy * g.b + t.yy * g.c, odd = t.x * pull_x + t.y * pull_y;
      own.vectors[v] = rough_pow2_biased(even + odd), own.vectors[v + kHalf] = rough_pow2_biased(even - odd);
    }
    return own;
  }

  // Turns the sums of weights into boosts.
  LS_INLINE void find_boosts() {
    for (int k = 0; k < count; k += kLanes)
      store(boosts_ + k, boost_of(load(boosts_ + k), spp_, has_background));
  }

  LS_INLINE void weigh(float middle_x, float middle_y) {
    const Footprint* const footprints = screen_.footprints;
    Block light;
    LS_EACH_VECTOR light.vectors[v] = broadcast(1.0f);
    for (int k = 0; k < count; ++k) {
      const Block own = alphas_of(footprints[ids[k]], middle_x, middle_y);
      Floats sum = own.vectors[0] * light.vectors[0];
      LS_EACH_VECTOR {
        if (v > 0) sum += own.vectors[v] * light.vectors[v];
        light.vectors[v] -= own.vectors[v] * light.vectors[v], alphas[k].vectors[v] = own.vectors[v];
      }
      boosts_[k] = total(sum);
    }
    find_boosts();
    LS_EACH_VECTOR light.vectors[v] = broadcast(1.0f);
    for (int k = 0; k < count; ++k) {
      const float boost = boosts_[k];
      LS_EACH_VECTOR {
        const Floats alpha = raised_alpha(alphas[k].vectors[v], boost);
        light.vectors[v] -= weights[k].vectors[v] = alpha * light.vectors[v];
      }
    }
    LS_EACH_VECTOR covered.vectors[v] = 1.0f - light.vectors[v];
  }

  // In plane mode each pixel has its own order, so each candidate is compared with every other.
  void weigh_by_pixel(float middle_x, float middle_y) {
    for (int k = 0; k < count; ++k) {
      const Footprint g = screen_.footprints[ids[k]];
      alphas[k] = alphas_of(g, middle_x, middle_y);
      const Plane plane(screen_.shapes[ids[k]], g.depth);
      LS_EACH_VECTOR depths[k].vectors[v] = plane.depth_at(xs.vectors[v] - g.x, ys.vectors[v] - g.y);
    }
    blend_by_pixel();
    for (int k = 0; k < count; ++k) {
      Floats sum = {};
      LS_EACH_VECTOR sum += weights[k].vectors[v];
      boosts_[k] = total(sum);
    }
    find_boosts();
    for (int k = 0; k < count; ++k) {
      LS_EACH_VECTOR alphas[k].vectors[v] = raised(k, v);
      boosts_[k] = 1.0f;
    }
    blend_by_pixel();
    covered = {};
    for (int k = 0; k < count; ++k) LS_EACH_VECTOR covered.vectors[v] += weights[k].vectors[v];
  }

  LS_INLINE void blend_by_pixel() {
    for (int k = 0; k < count; ++k) {
      Block own = alphas[k];
      const auto shade = [&](int j) {
        LS_EACH_VECTOR own.vectors[v] -=
            own.vectors[v] * Floats(Ints(alphas[j].vectors[v]) & is_nearer(j, k, v));
      };
      for (int j = 0; j < k; ++j) shade(j);
      for (int j = k + 1; j < count; ++j) shade(j);
      weights[k] = own;
    }
  }
};

}  // namespace ls
