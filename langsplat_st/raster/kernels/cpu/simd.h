// The platform for CPUs: explicit vectors, four lanes with NEON or SSE2 and eight with AVX2.
// Arithmetic uses the vector types of GCC and Clang; what those lack comes from intrinsics.
#pragma once
#include <cstring>

#if defined(__aarch64__)
#include <arm_neon.h>
#elif defined(__x86_64__)
#include <immintrin.h>
#else
#error "langsplat_st needs a 64-bit Arm or x86 processor"
#endif

#define LS_INLINE inline __attribute__((always_inline))
#define LS_UNROLL _Pragma("GCC unroll 16")
// Before a loop whose rounds do not depend on each other, so that it is vectorised.
#ifdef __clang__
#define LS_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define LS_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace ls {

#ifdef __AVX2__
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

typedef float Floats __attribute__((vector_size(4 * kLanes)));
typedef int Ints __attribute__((vector_size(4 * kLanes)));
typedef unsigned Uints __attribute__((vector_size(4 * kLanes)));
using Mask = Ints;  // all ones or all zeros in each lane

LS_INLINE Floats broadcast(float x) { return x - Floats{}; }
LS_INLINE Ints truncate(Floats x) { return __builtin_convertvector(x, Ints); }
LS_INLINE Floats to_floats(Ints x) { return __builtin_convertvector(x, Floats); }
LS_INLINE Ints select(Mask mask, Ints yes, Ints no) { return (yes & mask) | (no & ~mask); }
LS_INLINE Floats select(Mask mask, Floats yes, Floats no) {
  return Floats(select(mask, Ints(yes), Ints(no)));
}
LS_INLINE float root(float x) { return __builtin_sqrtf(x); }
LS_INLINE float logarithm(float x) { return __builtin_logf(x); }
LS_INLINE float logarithm1p(float x) { return __builtin_log1pf(x); }
LS_INLINE float normal_below(float x) { return 0.5f * __builtin_erfcf(-0.70710678f * x); }

// lesser and greater are min and max, and return their second argument if the first is NaN. smaller is |a| <
// b, for b > 0.
#if defined(__aarch64__)
LS_INLINE bool any(Mask mask) { return vmaxvq_u32(uint32x4_t(mask)) != 0; }
LS_INLINE Floats lesser(Floats a, Floats b) { return vminnmq_f32(a, b); }
LS_INLINE Floats greater(Floats a, Floats b) { return vmaxnmq_f32(a, b); }
LS_INLINE Floats root(Floats x) { return vsqrtq_f32(x); }
LS_INLINE Ints magnitude(Ints x) { return vabsq_s32(x); }
LS_INLINE Mask smaller(Floats a, Floats b) { return Mask(vcaltq_f32(a, b)); }
#elif defined(__AVX2__)
LS_INLINE bool any(Mask mask) { return _mm256_movemask_ps(Floats(mask)) != 0; }
LS_INLINE Floats lesser(Floats a, Floats b) { return _mm256_min_ps(a, b); }
LS_INLINE Floats greater(Floats a, Floats b) { return _mm256_max_ps(a, b); }
LS_INLINE Floats root(Floats x) { return _mm256_sqrt_ps(x); }
#else
LS_INLINE bool any(Mask mask) { return _mm_movemask_ps(Floats(mask)) != 0; }
LS_INLINE Floats lesser(Floats a, Floats b) { return _mm_min_ps(a, b); }
LS_INLINE Floats greater(Floats a, Floats b) { return _mm_max_ps(a, b); }
LS_INLINE Floats root(Floats x) { return _mm_sqrt_ps(x); }
#endif

#ifdef __x86_64__
LS_INLINE Ints magnitude(Ints x) { return x < 0 ? -x : x; }
LS_INLINE Mask smaller(Floats a, Floats b) { return Floats(Ints(a) & 0x7FFFFFFF) < b; }
#endif

#ifdef __AVX2__
LS_INLINE Ints lane_index() { return Ints{0, 1, 2, 3, 4, 5, 6, 7}; }
#else
LS_INLINE Ints lane_index() { return Ints{0, 1, 2, 3}; }
#endif

// A mask with bit n and all higher bits set, for n from 0 to 30.
LS_INLINE Ints ones_from(Ints n) {
#if defined(__aarch64__) || defined(__AVX2__)
  return Ints(~Uints{} << Uints(n));
#else
  return -truncate(Floats((n + 127) << 23));  // SSE2 cannot shift each lane by its own count
#endif
}

// The lowest byte of each lane, side by side.
LS_INLINE unsigned long long low_bytes(Ints x) {
#if defined(__aarch64__)
  return vget_lane_u32(uint32x2_t(vqtbl1_u8(uint8x16_t(x), vcreate_u8(0x0C080400))), 0);
#else
  unsigned long long bytes = 0;
  for (int lane = 0; lane < kLanes; ++lane) bytes |= (x[lane] & 0xFFull) << 8 * lane;
  return bytes;
#endif
}

// Masks of 16 lanes, with a byte for each, or four bits.
typedef signed char Bytes __attribute__((vector_size(16)));
using Nibbles = unsigned long long;
constexpr Nibbles kEachPixel = 0x1111111111111111u;

LS_INLINE Bytes bytes_of(const Mask (&masks)[16 / kLanes]) {
#if defined(__aarch64__)
  const uint16x8_t low = vuzp1q_u16(uint16x8_t(masks[0]), uint16x8_t(masks[1]));
  const uint16x8_t high = vuzp1q_u16(uint16x8_t(masks[2]), uint16x8_t(masks[3]));
  return Bytes(vuzp1q_u8(uint8x16_t(low), uint8x16_t(high)));
#else
  __m128i rows[4];
  std::memcpy(rows, masks, sizeof rows);
  return Bytes(_mm_packs_epi16(_mm_packs_epi32(rows[0], rows[1]), _mm_packs_epi32(rows[2], rows[3])));
#endif
}

LS_INLINE Nibbles nibbles_of(Bytes bytes) {
#if defined(__aarch64__)
  return vget_lane_u64(uint64x1_t(vshrn_n_u16(uint16x8_t(bytes), 4)), 0);
#else
  const __m128i pairs = _mm_and_si128(_mm_srli_epi16(__m128i(bytes), 4), _mm_set1_epi16(0xFF));
  return _mm_cvtsi128_si64(_mm_packus_epi16(pairs, pairs));
#endif
}

LS_INLINE float total(Floats x) {
#if defined(__aarch64__)
  return vaddvq_f32(x);
#else
  float sum = x[0];
  for (int lane = 1; lane < kLanes; ++lane) sum += x[lane];
  return sum;
#endif
}

LS_INLINE Floats load(const float* from) {
  Floats x;
  std::memcpy(&x, from, sizeof x);
  return x;
}

LS_INLINE void store(float* to, Floats x) { std::memcpy(to, &x, sizeof x); }

// Reads kLanes rows of an [N,kWidth] array, a row to each lane.
template <int kWidth>
LS_INLINE void load_rows(const float* rows, Floats (&columns)[kWidth]) {
#if defined(__aarch64__)
  if constexpr (kWidth == 3) {
    const float32x4x3_t loaded = vld3q_f32(rows);
    for (int k = 0; k < 3; ++k) columns[k] = loaded.val[k];
    return;
  } else if constexpr (kWidth == 4) {
    const float32x4x4_t loaded = vld4q_f32(rows);
    for (int k = 0; k < 4; ++k) columns[k] = loaded.val[k];
    return;
  }
#endif
  for (int k = 0; k < kWidth; ++k) {
    Floats column;
    for (int lane = 0; lane < kLanes; ++lane) column[lane] = rows[lane * kWidth + k];
    columns[k] = column;
  }
}

// Writes kLanes rows of an [N,8] array, a row from each lane.
LS_INLINE void store_rows(const Floats (&columns)[8], float* rows) {
#if defined(__aarch64__)
  float32x4x4_t low, high;
  for (int k = 0; k < 4; ++k) {
    low.val[k] = vzip1q_f32(columns[k], columns[k + 4]), high.val[k] = vzip2q_f32(columns[k], columns[k + 4]);
  }
  vst4q_f32(rows, low), vst4q_f32(rows + 16, high);
#else
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int k = 0; k < 8; ++k) rows[8 * lane + k] = columns[k][lane];
  }
#endif
}

// 1 / x, to a relative 2e-5.
LS_INLINE Floats reciprocal(Floats x) {
#if defined(__aarch64__)
  const Floats estimate = vrecpeq_f32(x);
  return estimate * vrecpsq_f32(x, estimate);
#else
  return 1.0f / x;
#endif
}

// At least the square root, and at most 1% more, for x > 0.
LS_INLINE Floats root_or_more(Floats x) {
#if defined(__aarch64__)
  return (1.005f * x) * vrsqrteq_f32(x);
#else
  return root(x);
#endif
}

// For |x| < 2^31.
LS_INLINE Floats round_up(Floats x) {
  const Ints whole = truncate(x);
  return to_floats(whole - (to_floats(whole) < x));
}

// 2^x for |x| < 126, to a relative 3e-6.
LS_INLINE Floats pow2(Floats x) {
  constexpr float kRounder = 12582912.0f;  // adding 1.5 * 2^23 leaves round(x) in the low bits
  const Floats shifted = x + kRounder, f = x - (shifted - kRounder), ff = f * f;
  // A factored quartic takes fewer instructions than Horner's rule, and halves the dependency chain.
  const Floats fraction =
      ((ff + 7.97972993f) + 5.044113f * f) * ((0.125317432f + 0.00957010206f * ff) + 0.00764518693f * f);
  return Floats(Uints(fraction) + (Uints(shifted) << 23));
}

// 2^(x - 127) for x < 255, to a relative 1e-4, and zero for a negative x. Times 2^23, x is nearly the bits of
// that.
LS_INLINE Floats rough_pow2_biased(Floats x) {
#if defined(__aarch64__)
  const Floats f = x - vrndmq_f32(x);
#else
  x = greater(x, broadcast(0.0f));
  const Floats f = x - to_floats(truncate(x));
#endif
  x -= 0.07826797f * ((f + 3.8914471f) * (f - f * f));
#if defined(__aarch64__)
  return Floats(vcvtq_n_u32_f32(x, 23));
#else
  return select(x > 67.0f, Floats(truncate(x * 8388608.0f)), broadcast(0.0f));  // x86 is slow on denormals
#endif
}

// log2 of a positive number, from the series of atanh. Infinity gives 128.
LS_INLINE Floats logarithm2(Floats x) {
  constexpr unsigned kRootHalf = 0x3F3504F3u;  // the mantissa is brought into [sqrt(1/2), sqrt(2))
  const Ints exponent = Ints(Uints(x) - kRootHalf) >> 23;
  const Floats mantissa = Floats(Uints(x) - (Uints(exponent) << 23));
  const Floats s = (mantissa - 1.0f) / (mantissa + 1.0f), ss = s * s;
  return to_floats(exponent) + s * (2.88539008f + ss * (0.96179669f + ss * (0.57707802f + ss * 0.41219858f)));
}

}  // namespace ls
