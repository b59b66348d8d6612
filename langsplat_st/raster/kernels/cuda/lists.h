// The list of a frame's Gaussians, which lists.cu makes and walk.h reads.
//
// There is one list for the whole picture, from near to far. Each column of tiles, and each row, has a "line"
// of bits: one for each entry of the list, set if that Gaussian's box reaches the column or row. A tile's
// Gaussians are the AND of its two lines, already in order. All of this has a size that follows from the
// number of Gaussians and of tiles, so the host never has to wait for a count.
#pragma once
#include "cuda/threads.h"

namespace ls {

constexpr int kTileWidth = 32, kTileHeight = 16;
constexpr int kChunk = 128;  // the entries in one uint4 of a line

// An entry of the list.
struct alignas(16) Record {
  float x, y;     // the centre, in pixels
  float nearest;  // no fragment is nearer than this. In centre mode, it is the depth of all of them.
  unsigned id;
  Falloff falloff;
};

// Sampling needs only a rough order, so its list is grouped into slabs of depth and is not sorted within
// them. A positive float's bits grow with its value, and their upper part numbers the slabs: 2,048 to each
// doubling, from 2^-12 to 2^20. The first and the last slab also take all that lies beyond.
constexpr int kSlabs = 65536, kSlabShift = 12, kFirstSlabBits = (127 - 12) << 23;

LS_INLINE int slab_of(float depth) {
  return min((max(__float_as_int(depth), kFirstSlabBits) - kFirstSlabBits) >> kSlabShift, kSlabs - 1);
}

// The bits of the least depth that falls in the same slab.
LS_INLINE unsigned slab_front(float depth) {
  const int slab = slab_of(depth);
  return slab == 0 ? 0 : kFirstSlabBits + (slab << kSlabShift);
}

LS_INLINE int tiles_across(i64 width) { return (int(width) + kTileWidth - 1) / kTileWidth; }
LS_INLINE int tiles_down(i64 height) { return (int(height) + kTileHeight - 1) / kTileHeight; }

}  // namespace ls
