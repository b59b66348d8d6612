// The list of a frame's Gaussians, which lists.cu makes and walk.h reads.
//
// There is one list for the whole image, from near to far. Each column of tiles and each row of tiles has a
// "line": a bitset with one bit per list entry, set if that Gaussian's bounding box overlaps the column or
// row. The AND of a tile's two lines gives its Gaussians, already in order.
//
// Most of a long list is far from any one tile. So each tile also has a "summary", with a bit for each chunk
// of the list that touches it, and reads the lines only there. The lines' other chunks are not even written.
//
// Every buffer's size follows from
// the numbers of Gaussians and tiles, so the host never has to wait for a count from the GPU.
#pragma once
#include "cuda/threads.h"

namespace ls {

constexpr int kTileWidth = 32, kTileHeight = 16;
constexpr int kChunk = 128;  // the entries in one uint4 of a line

// An entry of the list.
struct alignas(16) Record {
  float x, y;     // the centre, in pixels
  float nearest;  // a lower bound on the fragments' depths; in centre mode, their exact depth
  unsigned id;
  Falloff falloff;
};

// Sampling needs only a rough order, so its list is bucketed into slabs of depth and is not sorted within a
// slab. A positive float's bits increase with its value, so the upper bits of a depth give its slab: 2,048
// slabs per doubling of depth, from 2^-12 to 2^20. Depths outside that range go to the first or last slab.
constexpr int kSlabs = 65536, kSlabShift = 12, kFirstSlabBits = (127 - 12) << 23;

LS_INLINE int slab_of(float depth) {
  return min((max(__float_as_int(depth), kFirstSlabBits) - kFirstSlabBits) >> kSlabShift, kSlabs - 1);
}

// The float bits of the smallest depth in the slab that contains `depth`.
LS_INLINE unsigned slab_front(float depth) {
  const int slab = slab_of(depth);
  return slab == 0 ? 0 : kFirstSlabBits + (slab << kSlabShift);
}

// The words of a summary, for a list with room for so many chunks.
LS_INLINE int summary_words(i64 chunks) { return (int(chunks) + 31) / 32; }

LS_INLINE int tiles_across(i64 width) { return (int(width) + kTileWidth - 1) / kTileWidth; }
LS_INLINE int tiles_down(i64 height) { return (int(height) + kTileHeight - 1) / kTileHeight; }

}  // namespace ls
