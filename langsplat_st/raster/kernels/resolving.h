// Resolving: a smooth picture from few samples. docs/rasterizer.md explains it, and twin.py has it in torch.
//
// The distinct winners in a window around each block of 16 pixels are its candidates. They are blended twice:
// with their true alphas, to find how likely each was to be listed, and then with alphas that are raised to
// match.
#pragma once
#include "fragment.h"

namespace ls {

constexpr int kResolvedPixels = 16, kWindow = 44;
constexpr int kMostResolved = 8;  // samples per pixel in one pass. Passes are averaged.
constexpr float kMaxAlpha = 0.99f;

struct Offset {
  int x, y;
};

// Blocks lie on a grid of 4 pixels that starts at -1.
LS_INLINE int resolved_blocks(int pixels) { return (pixels + 1) / 4 + 1; }
LS_INLINE int corner_of(int block) { return 4 * block - 1; }

// A block is a square that swaps one pixel with each neighbour, like a piece of a jigsaw. Then its border is
// equally likely to run between any two columns or rows, and no grid shows.
// Each four pixels are neighbours, and the last eight are the first eight turned half round.
LS_INLINE Offset block_pixel(int index) {
  const int shift = index % 8 * 4, x = (0x54342221 >> shift & 15) - 1, y = (0x22210211 >> shift & 15) - 1;
  return index < 8 ? Offset{x, y} : Offset{3 - x, 3 - y};
}

// The window is the square with a border of one pixel, and two more pixels at the middle of each side.
LS_INLINE Offset window_pixel(int index) {
  const int along = 1 + index % 2, beyond = index & 2 ? 5 : -2;
  return index < 36   ? Offset{index % 6 - 1, index / 6 - 1}
         : index < 40 ? Offset{along, beyond}
                      : Offset{beyond, along};
}

LS_INLINE int clamped(int coordinate, int size) {
  return coordinate < 0 ? 0 : coordinate < size ? coordinate : size - 1;
}

// One over the chance that a Gaussian wins a sample of the window, from the sum of its weights in the block.
// A faint one that did win stands for others that did not.
// Against the background, no normalising makes up for those that are missing, so the boost is stronger.
LS_INLINE Floats boost_of(Floats weights, int spp, bool has_background) {
  const float sample_worth = has_background ? 0.9f : 1.2f, least_chance = has_background ? 0.15f : 0.22f;
  const Floats wins = weights * (sample_worth * (float(kWindow) / kResolvedPixels) * float(spp));
  return 1.0f / greater(1.0f - pow2(-kLog2e * lesser(wins, broadcast(20.0f))), broadcast(least_chance));
}

// A true alpha is not capped yet. Nor is a faint one dropped, since it may stand for many.
LS_INLINE Floats raised_alpha(Floats alpha, float boost) {
  return lesser(alpha * boost, broadcast(kMaxAlpha));
}

// What a pixel's weights are multiplied by. The background counts only if some sample of the window was
// empty.
LS_INLINE Floats normaliser(Floats covered, bool has_background) {
  return has_background ? broadcast(1.0f) : 1.0f / greater(covered, broadcast(1e-12f));
}

// The gradient with respect to ln(alpha). `worth` is that with respect to the fragment's weight, and `behind`
// is the sum of weight times worth over farther fragments. The boost counts as a constant, as a sampling
// probability should.
LS_INLINE Floats resolved_gradient(Floats raised, Floats weight, Floats worth, Floats behind) {
  return select(raised < kMaxAlpha - 4e-6f, weight * worth - behind * raised / (1.0f - raised),
                broadcast(0.0f));
}

}  // namespace ls
