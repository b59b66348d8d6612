// The traversal of one tile's Gaussians, which every renderer and backward pass shares.
//
// A thread block handles a tile (blockIdx.x), a warp handles a patch of 8x8 pixels, and a lane handles two
// pixels of the patch, four rows apart. The block collects the tile's Gaussians into batches in shared
// memory. A warp culls 32 Gaussians at once against its patch, and evaluates only those that survive.
#pragma once
#include "cuda/lists.h"

// The first parameters of every kernel that calls walk_tile, and the `Frame` built from them.
#define LS_FRAME_PARAMETERS                                                                            \
  const int *length, const Record *records, const uint4 *lines, const unsigned *summaries, i64 stride, \
      i64 width, i64 height
#define LS_FRAME \
  Frame { length, records, lines, summaries, stride, int(width), int(height) }

namespace ls {

constexpr int kPatchSide = 8, kPerLane = 2, kRowsApart = kPatchSide / kPerLane;
constexpr int kBatch = kThreads;
static_assert(kTileWidth * kTileHeight == kThreads * kPerLane, "a block must cover its tile");

struct Frame {
  const int* length;  // of the list
  const Record* records;
  const uint4* lines;
  const unsigned* summaries;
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

// The numbers that one thread has for a queue in shared memory, as bits. The queue has room for kBatch.
template <int kWords>
struct Offer {
  unsigned words[kWords];
  int at;  // the position in the queue of the next one

  // This thread's numbers go after those `waiting`, and after those of lower-numbered threads. The whole
  // block must call it. A barrier must lie between two calls that have the same `totals`.
  LS_INLINE void line_up(int& waiting, int (&totals)[kWarps]) {
    int own = 0;
    LS_UNROLL for (int k = 0; k < kWords; ++k) own += __popc(words[k]);
    const int warp = threadIdx.x / kWarp, through_own = warp_running_sum(own);
    if (lane_index() == kWarp - 1) totals[warp] = through_own;
    __syncthreads();
    at = waiting + through_own - own;
    LS_UNROLL for (int w = 0; w < kWarps; ++w) {
      waiting += totals[w];
      if (w < warp) at += totals[w];
    }
  }

  // Moves numbers into the queue until that is full. The lowest bit stands for `first`. Call it again after
  // each batch has been taken from the queue.
  LS_INLINE void fill(int* queue, int first) {
    LS_UNROLL for (int k = 0; k < kWords; ++k) {
      for (; words[k] && at < kBatch; words[k] &= words[k] - 1)
        queue[at++] = first + 32 * k + __ffs(words[k]) - 1;
    }
    at -= kBatch;
  }
};

// The tile's Gaussians in one chunk of the list.
LS_INLINE Offer<4> offer_of_chunk(const Frame& frame, int chunk) {
  const uint4 a = __ldg(frame.lines + frame.column() * frame.stride + chunk);
  const uint4 b = __ldg(frame.lines + (tiles_across(frame.width) + frame.row()) * frame.stride + chunk);
  return {{a.x & b.x, a.y & b.y, a.z & b.z, a.w & b.w}, 0};
}

// Culls one batch against this warp's patch, and visits the Gaussians that survive.
template <class Pixels>
LS_INLINE void visit_batch(const Patch& patch, Pixels& pixels, const Record* batch,
                           typename Pixels::Extra* extras, int size) {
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

struct FinishNothing {
  LS_INLINE void operator()(const Record*, const void*, int) const {}
};

// Passes the tile's Gaussians to `pixels` in list order, and stops early once the rest are occluded. The
// whole block must call it. `Pixels` is one lane's state, and provides:
//   Extra, extra(record)     per-Gaussian data needed besides the record, loaded once per tile
//   visit(record, extra)     processes one Gaussian; called by the whole warp
//   settle()                 updates the two tests below; called by the whole warp after some visits
//   hides(nearest)           whether a Gaussian with this lower bound on its depth is occluded
//   hides_all_from(nearest)  whether all later Gaussians are occluded too; equal in every lane of a warp
// The block calls finish(batch, extras, size) once all of its warps have visited a batch.
template <class Pixels, class Finish = FinishNothing>
LS_INLINE void walk_tile(const Frame& frame, const Patch& patch, Pixels& pixels, const Finish& finish = {}) {
  __shared__ Record batch[kBatch];
  __shared__ typename Pixels::Extra extras[kBatch];
  __shared__ int chunk_queue[kBatch], queue[kBatch], totals[3][kWarps];
  const int thread = threadIdx.x, words = summary_words((*frame.length + kChunk - 1) / kChunk);

  // The chunks that have been found and not yet read, and the Gaussians that have been found and not yet
  // visited.
  int chunks_waiting = 0, waiting = 0;
  for (int first = 0; first < words; first += kThreads) {
    const bool is_last = first + kThreads >= words;
    const unsigned* const summary = frame.summaries + i64(blockIdx.x) * summary_words(frame.stride);
    Offer<1> chunks = {{first + thread < words ? __ldg(summary + first + thread) : 0}, 0};
    chunks.line_up(chunks_waiting, totals[first / kThreads % 2]);
    for (;;) {  // only the last batch of each queue may be short
      chunks.fill(chunk_queue, 32 * (first + thread));
      if (chunks_waiting < kBatch && !(is_last && (chunks_waiting || waiting))) break;
      __syncthreads();
      const int chunk = thread < chunks_waiting ? chunk_queue[thread] : -1;
      Offer<4> gaussians = chunk < 0 ? Offer<4>{} : offer_of_chunk(frame, chunk);
      gaussians.line_up(waiting, totals[2]);
      chunks_waiting = max(0, chunks_waiting - kBatch);
      for (;;) {
        gaussians.fill(queue, chunk * kChunk);
        if (waiting < (is_last && !chunks_waiting ? 1 : kBatch)) break;
        const int size = min(waiting, kBatch);
        __syncthreads();
        if (thread < size) {
          const Record g = frame.records[queue[thread]];
          batch[thread] = g, extras[thread] = pixels.extra(g);
        }
        __syncthreads();
        visit_batch(patch, pixels, batch, extras, size);
        const bool is_done = __syncthreads_and(pixels.hides_all_from(batch[size - 1].nearest));
        finish(batch, extras, size);
        if (is_done) return;
        waiting -= size;
      }
    }
  }
}

}  // namespace ls
