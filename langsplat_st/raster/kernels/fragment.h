// A Gaussian on the screen, and its opacity at a pixel.
//
// The headers in this folder hold the maths that the CPU and CUDA kernels share. They include no system
// headers, because NVRTC has no standard library. Include a platform header first: cpu/simd.h makes Floats a
// vector, and cuda/scalar.h makes it a float.
#pragma once

namespace ls {

constexpr float kLog2e = 1.44269504089f;
constexpr float kLog2MinAlpha = -7.99435343686f;  // 1/255: fainter fragments are dropped
constexpr float kLog2MaxAlpha = -0.01449956970f;  // 0.99: light always gets through, as in 3DGS
constexpr float kOpaque = 1e-4f;                  // a sorted pixel stops once its transmittance is below this

// One row of the [N,8] array that projection writes. All zero if the Gaussian is not in view.
template <class T>
struct FootprintOf {
  T x, y;     // centre, in pixels
  T a, b, c;  // conic: the inverse of the 2D covariance
  T depth;    // camera z of the centre
  // 1 / var(y). It equals c - b^2 / a, but that difference cancels to noise for long, thin Gaussians.
  T y_precision;
  T log2_opacity;
};
using Footprint = FootprintOf<float>;

// log2(alpha) = peak - (across * (dx - slope * dy))^2 - (down * dy)^2. As a sum of squares it cannot go wrong
// by cancellation, and each row of pixels is a plain 1D Gaussian.
struct Falloff {
  float peak, across, slope, down;
};

LS_INLINE Falloff falloff_of(const Footprint& g) {
  return {g.log2_opacity, root(0.5f * kLog2e * g.a), -g.b / g.a, root(0.5f * kLog2e * g.y_precision)};
}

// Opacity from its log2; zero where the fragment is dropped.
LS_INLINE Floats alpha_of(Floats power) {
  return select(power >= kLog2MinAlpha, pow2(lesser(power, broadcast(kLog2MaxAlpha))), broadcast(0.0f));
}

// log2(alpha) at an offset in pixels from the centre.
LS_INLINE Floats power_at(const Falloff& f, Floats dx, Floats dy) {
  const Floats across = f.across * (dx - f.slope * dy), down = f.down * dy;
  return f.peak - down * down - across * across;
}

// The pixels [x0, x1) x [y0, y1) whose centres lie within a Gaussian's radii.
struct Box {
  int x0, y0, x1, y1;
};

LS_INLINE int first_pixel_from(float edge, int size) {
  const float index = edge + 0.5f;
  return index > 0.0f ? (index < float(size) ? int(index) : size) : 0;
}

LS_INLINE Box box_of(const Footprint& g, const int* radii, int width, int height) {
  const float rx = float(radii[0]), ry = float(radii[1]);
  return {first_pixel_from(g.x - rx, width), first_pixel_from(g.y - ry, height),
          first_pixel_from(g.x + rx, width), first_pixel_from(g.y + ry, height)};
}

}  // namespace ls
