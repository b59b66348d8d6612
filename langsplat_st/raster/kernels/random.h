// The random numbers that decide whether a sample accepts a fragment. Each depends only on the seed, the
// pixel, the sample and the Gaussian's id.
//
// Samples are stratified in groups of four. A fragment draws one point on a circle for the group, and the
// four samples use that point rotated by 0, 1/2, 1/4 and 3/4 of a turn. Each sample on its own is uniform,
// and independent between Gaussians, so it is unbiased. Two samples at least a quarter turn apart both accept
// with probability at most alpha^2, so the variance never exceeds that of independent samples. Larger groups
// would lose that bound.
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

// The values, derived from the seed and the sample group, that are mixed into the pixel and Gaussian keys.
struct Salt {
  unsigned pixel, gaussian;
};

LS_INLINE Salt salt_of(unsigned long long seed, int group) {
  const unsigned first = scramble(unsigned(seed) + 0x9E3779B9u);
  const unsigned second = scramble(scramble(unsigned(seed >> 32) ^ first) + unsigned(group));
  return {scramble(first + second), second};
}

// Pixels and Gaussians are hashed separately, so that a change of pixel can never cancel a change of id.
LS_INLINE Uints pixel_key(Salt salt, Uints x, Uints y) { return scramble(((y << 16) | x) ^ salt.pixel) | 1u; }

LS_INLINE unsigned gaussian_key(Salt salt, unsigned id) {
  return scramble(scramble(id + salt.gaussian) + salt.pixel) | 1u;
}

// A point on a circle of circumference 2^32. Multiplying by an odd key permutes the odd numbers. So at any
// one pixel, the draws are exactly as uniform and independent as the Gaussians' keys, and for any one
// Gaussian, as the pixels' keys.
LS_INLINE Uints draw(Uints pixel, unsigned gaussian) { return pixel * gaussian; }

// A sample accepts a fragment if its point on the circle is within this distance of zero.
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
