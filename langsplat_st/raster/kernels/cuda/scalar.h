// The CUDA versions of the types and functions in cpu/simd.h. They are scalars here: a thread is one lane.
#pragma once

#define LS_INLINE __device__ __forceinline__
#define LS_UNROLL _Pragma("unroll")

namespace ls {

using Floats = float;
using Ints = int;
using Uints = unsigned;
using Mask = bool;

LS_INLINE float broadcast(float x) { return x; }
LS_INLINE bool any(bool mask) { return mask; }
LS_INLINE float select(bool mask, float yes, float no) { return mask ? yes : no; }
LS_INLINE float lesser(float a, float b) { return fminf(a, b); }
LS_INLINE float greater(float a, float b) { return fmaxf(a, b); }
LS_INLINE float root(float x) { return sqrtf(x); }
LS_INLINE float round_up(float x) { return ceilf(x); }
LS_INLINE int truncate(float x) { return int(x); }
LS_INLINE int magnitude(int x) { return x < 0 ? -x : x; }
LS_INLINE float logarithm(float x) { return logf(x); }
LS_INLINE float logarithm1p(float x) { return log1pf(x); }
LS_INLINE float normal_below(float x) { return 0.5f * erfcf(-0.70710678f * x); }
LS_INLINE float logarithm2(float x) { return log2f(fminf(x, 3.4e38f)); }

// exp2f spends extra instructions on results too small for a normal float, and no opacity is that small.
LS_INLINE float pow2(float x) {
#ifdef __CUDA_ARCH__
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return exp2f(x);
#endif
}

}  // namespace ls
