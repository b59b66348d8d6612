// Makes the list that lists.h describes.
//
// For sampling: count_slabs, a running sum of the counts, place_by_slab, and mark_lines.
// For sorted blending: write_keys, a stable sort of the keys, place_by_key, and mark_lines.
#include "cuda/lists.h"

#include "depths.h"

using namespace ls;

constexpr int kUnlisted = 0x7FFFFFFF;  // a key that sorts after every depth
constexpr float kRoundingRoom = 0.9999f;

// The Gaussians of one camera, after projection.
struct Screen {
  const StoredFootprint* footprints;
  const int2* radii;
  int width, height;

  // Empty for a Gaussian that is out of view, or that falls between the pixels' centres.
  LS_INLINE Box box(i64 id) const {
    const int2 radius = radii[id];
    const int both[2] = {radius.x, radius.y};
    return radius.x > 0 ? box_of(footprints[id], both, width, height) : Box{};
  }

  LS_INLINE bool shows(i64 id) const {
    const Box b = box(id);
    return b.x1 > b.x0 && b.y1 > b.y0;
  }

  // A lower bound on the depths of a Gaussian's fragments. A NaN gives zero, which is always a valid bound.
  LS_INLINE float nearest(i64 id, i64 order, const Shape* shapes) const {
    const float depth = footprints[id].depth;
    if (order == kCenter) return depth;
    const Shape s = shapes[id];
    float least = depth - s.reach;
    if (order == kPlane) {
      const Plane plane(s, depth);
      const float tilt = fabsf(plane.tilt_x) * float(radii[id].x) + fabsf(plane.tilt_y) * float(radii[id].y);
      least = fmaxf(least, depth / (1.0f + tilt));
    } else {
      // Along any ray, the density's sigma is at most the Gaussian's standard deviation in camera z. That
      // deviation is 1 / the distance from the origin to the plane centre + dx per_x + dy per_y.
      const Vec3 normal = cross({s.per_x[0], s.per_x[1], s.per_x[2]}, {s.per_y[0], s.per_y[1], s.per_y[2]});
      const float volume = fabsf(dot(normal, {s.centre[0], s.centre[1], s.centre[2]}));
      least -= kFarthestFlight * root(dot(normal, normal)) / volume;
    }
    return least > 0.0f ? kRoundingRoom * least : 0.0f;
  }
};

// One thread per Gaussian. Writes its ticket: its slab and its index within the slab. The slab is -1 if the
// Gaussian covers no pixel. `counts` must start as zeros.
LS_KERNEL count_slabs(i64 count, const StoredFootprint* footprints, const int2* radii, i64 width, i64 height,
                      i64 order, const Shape* shapes, int* counts, int2* tickets) {
  const i64 i = thread_index();
  if (i >= count) return;
  const Screen screen = {footprints, radii, int(width), int(height)};
  const int slab = screen.shows(i) ? slab_of(screen.nearest(i, order, shapes)) : -1;
  tickets[i] = {slab, slab < 0 ? 0 : atomicAdd(counts + slab, 1)};
}

// One thread per Gaussian. Writes its id at its position in the list. `ends` is the inclusive prefix sum of
// the counts.
LS_KERNEL place_by_slab(i64 count, const int2* tickets, const int* ends, int* ids, int* length) {
  const i64 i = thread_index();
  if (i == 0) *length = ends[kSlabs - 1];
  if (i >= count) return;
  const int2 ticket = tickets[i];
  if (ticket.x >= 0) ids[ends[ticket.x] - 1 - ticket.y] = int(i);
}

// One thread per Gaussian. Writes its sort key: the bits of its depth, or kUnlisted.
LS_KERNEL write_keys(i64 count, const StoredFootprint* footprints, const int2* radii, i64 width, i64 height,
                     int* keys) {
  const i64 i = thread_index();
  if (i >= count) return;
  const Screen screen = {footprints, radii, int(width), int(height)};
  keys[i] = screen.shows(i) ? __float_as_int(footprints[i].depth) : kUnlisted;
}

// One thread per sorted key, and one more past the end. The thread at the first position that holds no listed
// Gaussian writes the list's length.
LS_KERNEL place_by_key(i64 count, const int* keys, const i64* sorted_ids, int* ids, int* length) {
  const i64 i = thread_index();
  if (i > count) return;
  if (i < count && keys[i] != kUnlisted) {
    ids[i] = int(sorted_ids[i]);
  } else if (i == 0 || keys[i - 1] != kUnlisted) {
    *length = int(i);
  }
}

// Bit k is set if line `start + k` lies in [first, last].
LS_INLINE unsigned bits_between(int first, int last, int start) {
  const int low = first - start, high = last - start;
  return low >= kWarp || high < 0 ? 0u : (kAllLanes << max(low, 0)) & (kAllLanes >> max(kWarp - 1 - high, 0));
}

// One chunk of the line `start + lane`. Each lane supplies the first and last line that each of its four
// Gaussians touches.
LS_INLINE uint4 chunk_of_line(const int (&first)[4], const int (&last)[4], int start) {
  unsigned words[4];
  LS_UNROLL for (int k = 0; k < 4; ++k) words[k] = warp_transpose(bits_between(first[k], last[k], start));
  return {words[0], words[1], words[2], words[3]};
}

LS_INLINE bool has_bits(const uint4& chunk) { return chunk.x | chunk.y | chunk.z | chunk.w; }

// One warp per chunk of the list. Writes the chunk's records, its bits in the lines, and its bit in the
// summaries, which must start as zeros. `lines` holds the tile columns' lines and then the tile rows' lines,
// `stride` chunks apart.
LS_KERNEL mark_lines(const int* __restrict__ length, const int* __restrict__ ids,
                     const StoredFootprint* __restrict__ footprints, const int2* __restrict__ radii,
                     i64 width, i64 height, i64 order, const Shape* __restrict__ shapes,
                     Record* __restrict__ records, uint4* __restrict__ lines, unsigned* summaries,
                     i64 stride) {
  const i64 chunk = thread_index() / kWarp;
  if (chunk * kChunk >= *length) return;
  const Screen screen = {footprints, radii, int(width), int(height)};
  int left[4], right[4], top[4], bottom[4];
  LS_UNROLL for (int k = 0; k < 4; ++k) {
    const i64 place = chunk * kChunk + k * kWarp + lane_index();
    left[k] = right[k] = top[k] = bottom[k] = -1;
    if (place >= *length) continue;
    const int id = ids[place];
    const Footprint g = footprints[id];
    records[place] = {g.x, g.y, screen.nearest(id, order, shapes), unsigned(id), falloff_of(g)};
    const Box box = screen.box(id);
    left[k] = box.x0 / kTileWidth, right[k] = (box.x1 - 1) / kTileWidth;
    top[k] = box.y0 / kTileHeight, bottom[k] = (box.y1 - 1) / kTileHeight;
  }
  const int columns = tiles_across(width), rows = tiles_down(height), lane = lane_index();
  for (int x = 0; x < columns; x += kWarp) {
    const uint4 column = chunk_of_line(left, right, x);
    if (!__ballot_sync(kAllLanes, has_bits(column))) continue;
    if (has_bits(column)) lines[(x + lane) * stride + chunk] = column;
    for (int y = 0; y < rows; y += kWarp) {
      const uint4 own = chunk_of_line(top, bottom, y);
      if (has_bits(own)) lines[(columns + y + lane) * stride + chunk] = own;
      for (unsigned touched = __ballot_sync(kAllLanes, has_bits(own)); touched; touched &= touched - 1) {
        const int row = __ffs(touched) - 1;
        unsigned both = column.x & __shfl_sync(kAllLanes, own.x, row);
        both |= column.y & __shfl_sync(kAllLanes, own.y, row);
        both |= column.z & __shfl_sync(kAllLanes, own.z, row);
        both |= column.w & __shfl_sync(kAllLanes, own.w, row);
        const i64 tile = i64(y + row) * columns + x + lane;
        if (both) atomicOr(summaries + tile * summary_words(stride) + chunk / 32, 1u << chunk % 32);
      }
    }
  }
}
