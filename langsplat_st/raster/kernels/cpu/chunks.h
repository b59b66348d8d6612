// Groups a scene's Gaussians into chunks of kChunk neighbours, so that a frame can skip a chunk at a time.
#pragma once
#include "extents.h"

namespace ls {

struct Bounds {
  float centre[3], half[3];  // a box around the chunk's means
  float size;                // no Gaussian of the chunk has a fragment farther than this from its mean
};

// A large Gaussian would inflate the bounds of its neighbours, so each chunk holds one class of sizes.
constexpr int kSizeClasses = 6;

// Writes each chunk's ids to `order`, padded with -1, and returns the number of chunks. That is at most
// count / kChunk + kSizeClasses. Gaussians that can never be seen are left out.
long arrange_in_chunks(const Gaussians& gaussians, int* order, Bounds* bounds, int threads);

// Writes the extents of the chunks that may be in view, from near to far, and returns their number. An
// extent's depth is at most that of any of its Gaussians.
long chunks_in_view(const Bounds* bounds, long count, const View& view, Extent* extents, int threads);

}  // namespace ls
