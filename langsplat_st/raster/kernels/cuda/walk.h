// The traversal of one tile's Gaussians, which every renderer and backward pass shares.
//
// A thread block handles a tile (blockIdx.x), a warp handles a patch of 8x8 pixels, and a lane handles two
// pixels of the patch, four rows apart. The block collects the tile's Gaussians into batches in shared
// memory. A warp culls 32 Gaussians at once against its patch, and evaluates only those that survive.
#pragma once
#include "cuda/lists.h"

// The first parameters of every kernel that calls walk_tile, and the `Frame` built from them.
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

// This warp's pixels. `p` selects one of the calling lane's kPerLane pixels.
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

  // Whether the Gaussian's alpha reaches the cut-off anywhere in the patch. The maximum over a rectangle lies
  // on the row or on the column that is nearest to the Gaussian's centre.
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

// One chunk of the lines of the tile's column and row. The AND is deferred until it is needed, because a
// thread stalls at the first use of a loaded value.
struct Chunk {
  uint4 column, row;

  LS_INLINE static Chunk load(const Frame& frame, int chunk, int chunks) {
    if (chunk >= chunks) return {};
    return {frame.lines[frame.column() * frame.stride + chunk],
            frame.lines[(tiles_across(frame.width) + frame.row()) * frame.stride + chunk]};
  }
};

// The tile's Gaussians in one thread's chunk of the list that are not yet queued, one bit each.
struct Bits {
  u64 low, high;

  LS_INLINE explicit Bits(const Chunk& chunk) {
    const uint4 a = chunk.column, b = chunk.row;
    low = (a.x & b.x) | u64(a.y & b.y) << 32, high = (a.z & b.z) | u64(a.w & b.w) << 32;
  }

  // Moves list indices from the bits into `queue`, from position `at` until the queue is full. Returns the
  // position after the last index written.
  LS_INLINE int hand_out(int chunk, int* queue, int at) {
    for (; low && at < kBatch; low &= low - 1) queue[at++] = chunk * kChunk + __ffsll(low) - 1;
    for (; high && at < kBatch; high &= high - 1) queue[at++] = chunk * kChunk + 64 + __ffsll(high) - 1;
    return at;
  }
};

// Culls one batch against this warp's patch, and visits the Gaussians that survive.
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

// Passes the tile's Gaussians to `pixels` in list order, and stops early once the rest are occluded. The
// whole block must call it. `Pixels` is one lane's state, and provides:
//   Extra, extra(record)     per-Gaussian data needed besides the record, loaded once per tile
//   visit(record, extra)     processes one Gaussian; called by the whole warp
//   settle()                 updates the two tests below; called by the whole warp after some visits
//   hides(nearest)           whether a Gaussian with this lower bound on its depth is occluded
//   hides_all_from(nearest)  whether all later Gaussians are occluded too; equal in every lane of a warp
template <class Pixels>
LS_INLINE void walk_tile(const Frame& frame, const Patch& patch, Pixels& pixels) {
  __shared__ Record batch[kBatch];
  __shared__ typename Pixels::Extra extras[kBatch];
  __shared__ int queue[kBatch];
  __shared__ int warp_totals[2][kWarps];  // double-buffered, so that one barrier per round is enough
  const int thread = threadIdx.x, warp = thread / kWarp, chunks = (*frame.length + kChunk - 1) / kChunk;

  int waiting = 0;  // Gaussians that have been found and not yet visited
  Chunk next = Chunk::load(frame, thread, chunks);
  for (int first = 0, turn = 0; first < chunks; first += kThreads, turn ^= 1) {
    Bits bits(next);
    next = Chunk::load(frame, first + kThreads + thread, chunks);  // prefetched for the next round

    // This thread's Gaussians go after those already waiting, and after those of lower-numbered threads.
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
