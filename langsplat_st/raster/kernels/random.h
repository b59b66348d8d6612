// The coin that each fragment tosses: a function of seed, pixel, sample and Gaussian id alone.
//
// Samples come in groups of four. A fragment draws one point on a circle for a group, and its samples use
// that point turned by 0, 1/2, 1/4 and 3/4. Each sample on its own is uniform and independent between
// Gaussians, so it is unbiased. Two samples a quarter or more apart both accept with probability at most
// alpha^2, so the variance never exceeds that of independent samples. Larger groups would lose that bound.
#pragma once

namespace ls {

constexpr int kGroup = 4;

// A bijection in which every output bit depends on every input bit (the MurmurHash3 finaliser).
template <class T>
LS_INLINE T scramble(T x) {
  x = (x ^ (x >> 16)) * 0x85EBCA6Bu;
  x = (x ^ (x >> 13)) * 0xC2B2AE35u;
  return x ^ (x >> 16);
}

// What one group of samples of one seed mixes into its keys.
struct Salt {
  unsigned pixel, gaussian;
};

LS_INLINE Salt salt_of(unsigned long long seed, int group) {
  const unsigned first = scramble(unsigned(seed) + 0x9E3779B9u);
  const unsigned second = scramble(scramble(unsigned(seed >> 32) ^ first) + unsigned(group));
  return {scramble(first + second), second};
}

// Pixels and Gaussians are hashed apart, so that a step in one can never undo a step in the other.
LS_INLINE Uints pixel_key(Salt salt, Uints x, Uints y) { return scramble(((y << 16) | x) ^ salt.pixel) | 1u; }

LS_INLINE unsigned gaussian_key(Salt salt, unsigned id) {
  return scramble(scramble(id + salt.gaussian) + salt.pixel) | 1u;
}

// A point on a circle of 2^32. Multiplying by an odd key permutes the odd numbers, so at any one pixel the
// draws are exactly as uniform and independent as the Gaussians' keys are, and the other way round.
LS_INLINE Uints draw(Uints pixel, unsigned gaussian) { return pixel * gaussian; }

// A draw is accepted within this distance of zero.
LS_INLINE Ints threshold_of(Floats alpha) { return truncate(alpha * 2147483648.0f); }

// A sample's distance from zero: its uniform number, times 2^31. `sample` counts within the group.
LS_INLINE Ints distance_of(Uints drawn, int sample) {
  const unsigned turn = (unsigned(sample & 1) << 31) | (unsigned(sample & 2) << 29);
  return magnitude(Ints(drawn + turn));
}

LS_INLINE Mask accepts(Uints drawn, int sample, Ints threshold) {
  return distance_of(drawn, sample) < threshold;
}

LS_INLINE float uniform_of(int distance) { return float(distance) * (1.0f / 2147483648.0f); }

}  // namespace ls
