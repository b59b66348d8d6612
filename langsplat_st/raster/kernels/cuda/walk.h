// The walk through one tile's Gaussians, which all kinds of rendering and their gradients share.
//
// A block of threads takes a tile (blockIdx.x), a warp takes a patch of 8x8 pixels, and a lane takes two of
// those, four rows apart. The block collects the tile's Gaussians into batches in shared memory. A warp tests
// 32 of them at once against its patch, and evaluates only those that pass.
#pragma once
#include "cuda/lists.h"

// The first parameters of every kernel that walks, and the `Frame` that they make.
#define LS_FRAME_PARAMETERS \
  const int *length, const Record *records, const uint4 *lines, i64 stride, i64 width, i64 height
#define LS_FRAME \
  Frame { length, records, lines, stride, int(width), int(height) }

namespace ls {

constexpr int kPatchSide = 8, kPerLane = 2, kRowsApart = kPatchSide / kPerLane;
constexpr int kBatch = kThreads;
static_assert(kTileWidth * kTileHeight == kThreads * kPerLane, "a block must cover its tile");

struct Frame {
  const int* length;  // of the list
  const Record* records;
  const uint4* lines;
  i64 stride;
  int width, height;

  LS_INLINE i64 pixels() const { return i64(width) * height; }
  LS_INLINE int column() const { return blockIdx.x % tiles_across(width); }
  LS_INLINE int row() const { return blockIdx.x / tiles_across(width); }
};

// This warp's pixels. `p` says which of this lane's is meant.
struct Patch {
  int left, top, width, height;

  LS_INLINE explicit Patch(const Frame& frame) : width(frame.width), height(frame.height) {
    constexpr int kAcross = kTileWidth / kPatchSide;
    const int warp = threadIdx.x / kWarp;
    left = frame.column() * kTileWidth + warp % kAcross * kPatchSide;
    top = frame.row() * kTileHeight + warp / kAcross * kPatchSide;
  }

  LS_INLINE int x() const { return left + lane_index() % kPatchSide; }
  LS_INLINE int y(int p) const { return top + lane_index() / kPatchSide + p * kRowsApart; }
  LS_INLINE bool in_image(int p) const { return x() < width && y(p) < height; }
  LS_INLINE i64 pixel(int p) const { return i64(y(p)) * width + x(); }
  LS_INLINE float dx(float centre) const { return (float(x()) + 0.5f) - centre; }
  LS_INLINE float dy(int p, float centre) const { return (float(y(p)) + 0.5f) - centre; }

  LS_INLINE float alpha(int p, const Record& g) const {
    return alpha_of(power_at(g.falloff, dx(g.x), dy(p, g.y)));
  }

  // Whether any of the patch is over the cut-off. The greatest alpha in a rectangle lies on its row, or on
  // its column, that is nearest to the centre.
  LS_INLINE bool touches(const Record& g) const {
    const Falloff& f = g.falloff;
    const float x0 = (float(left) + 0.5f) - g.x, x1 = x0 + (kPatchSide - 1);
    const float y0 = (float(top) + 0.5f) - g.y, y1 = y0 + (kPatchSide - 1);
    const float column = fminf(fmaxf(0.0f, x0), x1), row = fminf(fmaxf(0.0f, y0), y1);
    const float lean = f.across * f.slope;
    const float best_y = __fdividef(lean * f.across * column, lean * lean + f.down * f.down);
    const float on_row = power_at(f, fminf(fmaxf(f.slope * row, x0), x1), row);
    const float on_column = power_at(f, column, fminf(fmaxf(best_y, y0), y1));
    return fmaxf(on_row, on_column) >= kLog2MinAlpha - 0.01f;
  }
};

// The bits of one chunk of the list, for the tile's column and for its row. They are combined only when they
// are needed, because a thread stalls at the first use of a value that it has loaded.
struct Chunk {
  uint4 column, row;

  LS_INLINE static Chunk load(const Frame& frame, int chunk, int chunks) {
    if (chunk >= chunks) return {};
    return {frame.lines[frame.column() * frame.stride + chunk],
            frame.lines[(tiles_across(frame.width) + frame.row()) * frame.stride + chunk]};
  }
};

// One thread's share of the tile's bits: those of one chunk that it has not yet handed out.
struct Bits {
  u64 low, high;

  LS_INLINE explicit Bits(const Chunk& chunk) {
    const uint4 a = chunk.column, b = chunk.row;
    low = (a.x & b.x) | u64(a.y & b.y) << 32, high = (a.z & b.z) | u64(a.w & b.w) << 32;
  }

  // Writes their places in the list into the queue from `at`, as far as there is room, and returns the end.
  LS_INLINE int hand_out(int chunk, int* queue, int at) {
    for (; low && at < kBatch; low &= low - 1) queue[at++] = chunk * kChunk + __ffsll(low) - 1;
    for (; high && at < kBatch; high &= high - 1) queue[at++] = chunk * kChunk + 64 + __ffsll(high) - 1;
    return at;
  }
};

// Shows one batch to this warp's pixels.
template <class Pixels>
LS_INLINE void visit_batch(const Patch& patch, Pixels& pixels, const Record* batch,
                           const typename Pixels::Extra* extras, int size) {
  for (int start = 0; start < size && !pixels.hides_all_from(batch[start].nearest); start += kWarp) {
    const int own = start + lane_index();
    const bool passes = own < size && !pixels.hides(batch[own].nearest) && patch.touches(batch[own]);
    unsigned passed = __ballot_sync(kAllLanes, passes);
    if (!passed) continue;
    for (; passed; passed &= passed - 1) {
      const int at = start + __ffs(passed) - 1;
      const Record g = batch[at];
      pixels.visit(g, extras[at]);
    }
    pixels.settle();
  }
}

// Hands the tile's Gaussians to `pixels`, in the order of the list, until the rest are hidden. The whole
// block must call it. `Pixels` is one lane's state, and has:
//   Extra, extra(record)   what it needs of a Gaussian beside its record; this is loaded once for the tile
//   visit(record, extra)   called by the whole warp
//   settle()               called by the whole warp after some visits, to bring the next two up to date
//   hides(nearest)         whether such a Gaussian can be skipped
//   hides_all_from(nearest)  whether it and all later ones can; the same in every lane of a warp
template <class Pixels>
LS_INLINE void walk_tile(const Frame& frame, const Patch& patch, Pixels& pixels) {
  __shared__ Record batch[kBatch];
  __shared__ typename Pixels::Extra extras[kBatch];
  __shared__ int queue[kBatch];
  __shared__ int warp_totals[2][kWarps];  // rounds take turns, so that one barrier a round is enough
  const int thread = threadIdx.x, warp = thread / kWarp, chunks = (*frame.length + kChunk - 1) / kChunk;

  int waiting = 0;  // Gaussians that have been found and not yet visited
  Chunk next = Chunk::load(frame, thread, chunks);
  for (int first = 0, turn = 0; first < chunks; first += kThreads, turn ^= 1) {
    Bits bits(next);
    next = Chunk::load(frame, first + kThreads + thread, chunks);  // on its way while this round runs

    // This thread's Gaussians queue behind those that wait, and behind those of the threads before it.
    const int own = __popcll(bits.low) + __popcll(bits.high), through_own = warp_running_sum(own);
    if (lane_index() == kWarp - 1) warp_totals[turn][warp] = through_own;
    __syncthreads();
    int at = waiting + through_own - own;
    LS_UNROLL for (int w = 0; w < kWarps; ++w) {
      waiting += warp_totals[turn][w];
      if (w < warp) at += warp_totals[turn][w];
    }

    const int enough = first + kThreads >= chunks ? 1 : kBatch;  // only the last batch may be short
    for (at = bits.hand_out(first + thread, queue, at); waiting >= enough;) {
      const int size = min(waiting, kBatch);
      __syncthreads();
      if (thread < size) {
        const Record g = frame.records[queue[thread]];
        batch[thread] = g, extras[thread] = pixels.extra(g);
      }
      __syncthreads();
      visit_batch(patch, pixels, batch, extras, size);
      if (__syncthreads_and(pixels.hides_all_from(batch[size - 1].nearest))) return;
      waiting -= size;
      at = bits.hand_out(first + thread, queue, at - kBatch);
    }
  }
}

}  // namespace ls
