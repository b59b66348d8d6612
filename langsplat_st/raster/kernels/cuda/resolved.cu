// Resolved blending, and its gradient. A warp takes one block of 16 pixels.
//
// Each half of the warp has a lane for each pixel. The halves share the candidates, or the channels, between
// them.
#include "cuda/threads.h"

#include "depths.h"
#include "gradients.h"
#include "resolving.h"

using namespace ls;

constexpr int kMost = kWindow * kMostResolved, kKept = kMost / kResolvedPixels;
constexpr int kFew = 4;  // as in cuda/stages.py

// A warp's shared memory.
struct Room {
  int ids[kMost];
  union {
    int met[kMost];  // while the candidates are listed
    alignas(16) float weights[kKept][kResolvedPixels];
  };
  float boosts[kMost];  // or while they are listed, their depths
};

struct Picture {
  i64 width, height, spp;
  const int* __restrict__ winners;
  const StoredFootprint* __restrict__ footprints;
  const Shape* __restrict__ shapes;
};

LS_INLINE float sum_over_pixels(float x) {
  LS_UNROLL for (int step = kResolvedPixels / 2; step > 0; step /= 2) x +=
      __shfl_xor_sync(kAllLanes, x, step);
  return x;
}

LS_INLINE float true_alpha(const Falloff& falloff, float dx, float dy) {
  return lesser(pow2(power_at(falloff, dx, dy)), 1.0f);
}

// Whether candidate `j` is in front of `k`. One depth that is computed in two places may round in two ways,
// so a candidate is not compared with itself.
LS_INLINE bool is_nearer(int j, float its_depth, int k, float depth) {
  return j != k && (its_depth < depth || (its_depth == depth && j < k));
}

template <bool kByPlane>
struct WarpBlock {
  const Picture& picture;
  Room& room;
  int count = 0, left, top;
  float x, y;  // the centre of this lane's pixel
  bool has_background = false;

  // The place in the image of one of its pixels, or -1.
  LS_INLINE i64 pixel(int index) const {
    const Offset at = block_pixel(index);
    const int column = left + at.x, row = top + at.y;
    return column >= 0 && column < picture.width && row >= 0 && row < picture.height
               ? row * picture.width + column
               : -1;
  }

  // Lists the distinct winners by depth, and finds their boosts. False if the block is beyond the image.
  LS_INLINE bool prepare() {
    const int width = int(picture.width), height = int(picture.height), lane = lane_index();
    const i64 index = thread_index() / kWarp;
    if (index >= i64(resolved_blocks(width)) * resolved_blocks(height)) return false;
    left = corner_of(int(index % resolved_blocks(width))),
    top = corner_of(int(index / resolved_blocks(width)));
    x = float(left + block_pixel(lane % kResolvedPixels).x) + 0.5f;
    y = float(top + block_pixel(lane % kResolvedPixels).y) + 0.5f;

    for (int first = 0; first < kWindow * picture.spp; first += kWarp) {
      const int sample = min(first + lane, int(kWindow * picture.spp) - 1);
      const Offset at = window_pixel(sample % kWindow);
      const int id = picture.winners[(i64(sample / kWindow) * height + clamped(top + at.y, height)) * width +
                                     clamped(left + at.x, width)];
      has_background |= __ballot_sync(kAllLanes, id < 0) != 0;
      bool is_new = is_first_in_warp(id) && id >= 0;
      for (int k = 0; k < count; ++k) is_new &= room.met[k] != id;
      const unsigned news = __ballot_sync(kAllLanes, is_new);
      const int place = count + __popc(news & ((1u << lane) - 1));
      if (is_new) room.met[place] = id, room.boosts[place] = picture.footprints[id].depth;
      count += __popc(news);
      __syncwarp();
    }
    for (int k = lane; k < count; k += kWarp) {
      const int id = room.met[k];
      const float depth = room.boosts[k];
      int rank = 0;
      for (int j = 0; j < count; ++j)
        rank += room.boosts[j] < depth || (room.boosts[j] == depth && room.met[j] < id);
      room.ids[min(rank, count - 1)] = id;
    }
    __syncwarp();
    for_weights<false>([&](int k, float weight) {
      const float sum = sum_over_pixels(weight);
      if (lane % kResolvedPixels == 0 && k < count) room.boosts[k] = sum;
    });
    __syncwarp();
    for (int k = lane; k < count; k += kWarp)
      room.boosts[k] = boost_of(room.boosts[k], int(picture.spp), has_background);
    __syncwarp();
    return true;
  }

  template <bool kRaised>
  LS_INLINE float alpha(int k) const {
    const StoredFootprint g = picture.footprints[room.ids[k]];
    const float own = true_alpha(falloff_of(g), x - g.x, y - g.y);
    return kRaised ? raised_alpha(own, room.boosts[k]) : own;
  }

  LS_INLINE float depth(int k) const {
    const StoredFootprint g = picture.footprints[room.ids[k]];
    return Plane(picture.shapes[room.ids[k]], g.depth).depth_at(x - g.x, y - g.y);
  }

  // A candidate's weight at this lane's pixel. Call it for each in order, with `light` starting at 1.
  template <bool kRaised>
  LS_INLINE float weight(int k, float& light) const {
    float own = alpha<kRaised>(k);
    if (kByPlane) {
      const float at = depth(k);
      for (int j = 0; j < count; ++j) {
        const float other = depth(j);
        if (is_nearer(j, other, k, at)) own *= 1.0f - alpha<kRaised>(j);
      }
    } else {
      own *= light;
    }
    light -= own;
    return own;
  }

  // The whole warp calls use(k, weight at the lane's pixel), with the even candidates in its first half and
  // the odd ones in its second. The last k may be `count`, with no weight. Returns the sum of all the
  // weights.
  template <bool kRaised, class Use>
  LS_INLINE float for_weights(const Use& use) const {
    const int half = lane_index() / kResolvedPixels;
    float light = 1.0f;
    for (int k = half; kByPlane && k - half < count; k += 2) {
      float unused = 1.0f;
      const float own = k < count ? weight<kRaised>(k, unused) : 0.0f;
      light -= own + __shfl_xor_sync(kAllLanes, own, kResolvedPixels);
      use(k, own);
    }
    for (int start = 0; !kByPlane && start < count; start += kWarp) {
      // Each lane reads and prepares one candidate, and then lends it to the others.
      const int held = min(start + lane_index(), count - 1);
      const StoredFootprint g = picture.footprints[room.ids[held]];
      const Falloff f = falloff_of(g);
      const float boost = kRaised ? room.boosts[held] : 1.0f;
      for (int k = start + half; k - half < min(count, start + kWarp); k += 2) {
        const auto lent = [&](float value) { return __shfl_sync(kAllLanes, value, k - start); };
        const Falloff falloff = {lent(f.peak), lent(f.across), lent(f.slope), lent(f.down)};
        const float dx = x - lent(g.x), dy = y - lent(g.y);
        float own = k < count ? true_alpha(falloff, dx, dy) : 0.0f;
        if (kRaised) own = raised_alpha(own, lent(boost));
        const float other = __shfl_xor_sync(kAllLanes, own, kResolvedPixels);
        use(k, light * own * (half ? 1.0f - other : 1.0f));
        light *= (1.0f - own) * (1.0f - other);
      }
    }
    return 1.0f - light;
  }
};

// Up to kFew channels, with a lane for each pixel.
template <bool kByPlane>
LS_INLINE void blend_few(const Picture& picture, i64 channels, const float* __restrict__ rows,
                         float* __restrict__ image, float* __restrict__ alphas) {
  __shared__ Room rooms[kWarps];
  WarpBlock<kByPlane> block = {picture, rooms[threadIdx.x / kWarp]};
  if (!block.prepare()) return;
  float sums[kFew] = {};
  const float covered = block.template for_weights<true>([&](int k, float weight) {
    if (k >= block.count) return;
    const float* const row = rows + block.room.ids[k] * channels;
    LS_UNROLL for (int c = 0; c < kFew; ++c) sums[c] += c < channels ? weight * row[c] : 0.0f;
  });
  const float scale = normaliser(covered, block.has_background);
  const i64 pixel = lane_index() < kResolvedPixels ? block.pixel(lane_index()) : -1;
  if (pixel >= 0) alphas[pixel] = lesser(covered * scale, 1.0f);
  LS_UNROLL for (int c = 0; c < kFew; ++c) {
    const float sum = sums[c] + __shfl_xor_sync(kAllLanes, sums[c], kResolvedPixels);
    if (pixel >= 0 && c < channels) image[pixel * channels + c] = sum * scale;
  }
}

// A wide block is a product of matrices. A lane takes a channel at all 16 pixels, so reads and writes
// coalesce. The weights wait in shared memory, unless there are too many candidates; then they are found
// again.
template <bool kByPlane>
LS_INLINE void blend_many(const Picture& picture, i64 channels, const float* __restrict__ rows,
                          float* __restrict__ image, float* __restrict__ alphas) {
  __shared__ Room rooms[kWarps];
  WarpBlock<kByPlane> block = {picture, rooms[threadIdx.x / kWarp]};
  if (!block.prepare()) return;
  const int lane = lane_index();
  const float covered = block.template for_weights<true>([](int, float) {}),
              scale = normaliser(covered, block.has_background);
  if (lane < kResolvedPixels && block.pixel(lane) >= 0)
    alphas[block.pixel(lane)] = lesser(covered * scale, 1.0f);

  auto& kept = block.room.weights;
  for (i64 first = 0; first < channels; first += 2 * kWarp) {
    float sums[2][kResolvedPixels] = {};
    for (int start = 0; start < block.count; start += kKept) {
      const int end = min(block.count, start + kKept);
      if (first == 0 || block.count > kKept) {
        __syncwarp();
        block.template for_weights<true>([&](int k, float weight) {
          if (k >= start && k < end) kept[k - start][lane % kResolvedPixels] = weight * scale;
        });
        __syncwarp();
      }
      for (int k = start; k < end; ++k) {
        const float* const row = rows + block.room.ids[k] * channels + first + lane;
        const float values[2] = {first + lane < channels ? row[0] : 0.0f,
                                 first + lane + kWarp < channels ? row[kWarp] : 0.0f};
        LS_UNROLL for (int p = 0; p < kResolvedPixels; ++p) {
          sums[0][p] += kept[k - start][p] * values[0], sums[1][p] += kept[k - start][p] * values[1];
        }
      }
    }
    LS_UNROLL for (int p = 0; p < kResolvedPixels; ++p) {
      const i64 place = block.pixel(p);
      LS_UNROLL for (int i = 0; i < 2; ++i) {
        if (place >= 0 && first + lane + i * kWarp < channels)
          image[place * channels + first + lane + i * kWarp] = sums[i][p];
      }
    }
  }
}

template <bool kByPlane>
LS_INLINE void backward(const Picture& picture, i64 channels, const float* __restrict__ rows,
                        const float* __restrict__ v_image, const float* __restrict__ v_alphas, float* v_rows,
                        Footprint* v_footprints) {
  __shared__ Room rooms[kWarps];
  WarpBlock<kByPlane> block = {picture, rooms[threadIdx.x / kWarp]};
  if (!block.prepare()) return;
  const int lane = lane_index(), half = lane / kResolvedPixels;
  const i64 pixel = block.pixel(lane % kResolvedPixels);
  // The gradient with respect to a candidate's weight, before normalising. The whole warp must call it.
  const auto worth_of = [&](int k) {
    float sum = half || pixel < 0 ? 0.0f : v_alphas[pixel];
    for (i64 c = half; c < channels && pixel >= 0; c += 2)
      sum += v_image[pixel * channels + c] * rows[block.room.ids[k] * channels + c];
    return sum + __shfl_xor_sync(kAllLanes, sum, kResolvedPixels);
  };
  float light = 1.0f, behind = 0.0f;
  for (int k = 0; k < block.count; ++k) behind += block.template weight<true>(k, light) * worth_of(k);
  // Where weights are normalised, what one gains the others lose.
  const float scale = normaliser(1.0f - light, block.has_background),
              mean = block.has_background ? 0.0f : behind * scale;
  behind = (behind - mean * (1.0f - light)) * scale, light = 1.0f;

  const auto add_to_footprint = [&](int k, float weight, float worth, float farther) {
    const StoredFootprint g = picture.footprints[block.room.ids[k]];
    const float v_log_alpha =
        half ? 0.0f : resolved_gradient(block.template alpha<true>(k), weight, worth, farther);
    Moments<float> own = {};
    own.add(v_log_alpha, block.x - g.x, block.y - g.y);
    own.add_absolute(v_log_alpha, block.x - g.x, block.y - g.y, g);
    warp_add_to(v_footprints + block.room.ids[k], footprint_gradient(g, own));
  };
  // In plane mode, what lies behind a candidate differs from pixel to pixel. So the terms of some candidates
  // at a time are kept, and are credited to all that are in front of them. The gradient is linear in those
  // terms.
  auto& terms = block.room.weights;
  for (int k = 0; k < block.count; ++k) {
    const int id = block.room.ids[k];
    const float weight = block.template weight<true>(k, light), worth = (worth_of(k) - mean) * scale;
    behind -= weight * worth;
    add_to_footprint(k, weight, worth, kByPlane ? 0.0f : behind);
    if (kByPlane && !half) terms[k % kKept][lane] = weight * worth;  // only this lane reads it
    for (int i = 0; kByPlane && i < block.count && (k % kKept == kKept - 1 || k == block.count - 1); ++i) {
      const float at = block.depth(i);
      float farther = 0.0f;
      for (int j = k / kKept * kKept; j <= k && !half; ++j)
        farther += is_nearer(i, at, j, block.depth(j)) ? terms[j % kKept][lane] : 0.0f;
      add_to_footprint(i, 0.0f, 0.0f, farther);
    }
    for (i64 first = 0; first < channels; first += 2) {
      const i64 c = first + half;
      const float sum =
          sum_over_pixels(pixel >= 0 && c < channels ? weight * scale * v_image[pixel * channels + c] : 0.0f);
      if (lane % kResolvedPixels == 0 && sum != 0.0f) atomicAdd(v_rows + id * channels + c, sum);
    }
  }
}

#define LS_PICTURE \
  i64 width, i64 height, i64 spp, const int *winners, const StoredFootprint *footprints, const Shape *shapes
#define LS_RESOLVE_KERNEL(mode, by_plane, kind)                                                      \
  LS_KERNEL resolve_##kind##_##mode(LS_PICTURE, i64 channels, const float* rows, float* image,       \
                                    float* alphas) {                                                 \
    blend_##kind<by_plane>({width, height, spp, winners, footprints, shapes}, channels, rows, image, \
                           alphas);                                                                  \
  }
#define LS_RESOLVED_KERNELS(mode, by_plane)                                                                  \
  LS_RESOLVE_KERNEL(mode, by_plane, few)                                                                     \
  LS_RESOLVE_KERNEL(mode, by_plane, many)                                                                    \
  LS_KERNEL resolve_backward_##mode(LS_PICTURE, i64 channels, const float* rows, const float* v_image,       \
                                    const float* v_alphas, float* v_rows, Footprint* v_footprints) {         \
    backward<by_plane>({width, height, spp, winners, footprints, shapes}, channels, rows, v_image, v_alphas, \
                       v_rows, v_footprints);                                                                \
  }
LS_RESOLVED_KERNELS(center, false)
LS_RESOLVED_KERNELS(plane, true)
