// The chain rule, from a fragment's opacity back to its Gaussian. v_x is the loss's gradient with respect to
// x.
#pragma once
#include "harmonics.h"
#include "projection.h"

namespace ls {

// An alpha that is clamped to its maximum has no gradient. The slack covers pow2's rounding.
constexpr float kNearlyMaxAlpha = 0.99f - 4e-6f;

LS_INLINE bool is_capped(const Footprint& g, float dx, float dy) {
  if (g.log2_opacity < kLog2MaxAlpha) return false;
  return g.log2_opacity - 0.5f * kLog2e * (g.a * dx * dx + 2.0f * g.b * dx * dy + g.c * dy * dy) >=
         kLog2MaxAlpha;
}

// Sums over a Gaussian's fragments of v_log_alpha, the gradient with respect to ln(alpha), times 1, dx, dy,
// dx^2, dx dy and dy^2.
template <class T>
struct Moments {
  T one, x, y, xx, xy, yy;
  T absolute_x, absolute_y;  // gsplat's absgrad: sums of the magnitude of each fragment's pull on the centre

  LS_INLINE void add(T v_log_alpha, T dx, T dy) {
    const T sx = v_log_alpha * dx, sy = v_log_alpha * dy;
    one += v_log_alpha, x += sx, y += sy, xx += sx * dx, xy += sx * dy, yy += sy * dy;
  }

  LS_INLINE void add_absolute(T v_log_alpha, T dx, T dy, const Footprint& g) {
    const T pull_x = v_log_alpha * (g.a * dx + g.b * dy), pull_y = v_log_alpha * (g.b * dx + g.c * dy);
    absolute_x += pull_x < 0.0f ? -pull_x : pull_x, absolute_y += pull_y < 0.0f ? -pull_y : pull_y;
  }
};

// From ln(alpha) = ln(opacity) - (a dx^2 + 2 b dx dy + c dy^2) / 2. Blending gives `depth` and `y_precision`
// no gradient, so their places carry the absolute sums.
LS_INLINE Footprint footprint_gradient(const Footprint& g, const Moments<float>& m) {
  return {g.a * m.x + g.b * m.y, g.b * m.x + g.c * m.y, -0.5f * m.xx, -m.xy,
          -0.5f * m.yy,          m.absolute_x,          m.absolute_y, m.one / kLog2e};
}

struct GaussianGradient {
  Floats mean[3], quat[4], scale[3], opacity[1];
  // [3,4]: with respect to an affine map of the whole Gaussian, at the identity. A camera's gradient follows
  // from the sum of these.
  Floats affine[12];
};

// One screen axis's contribution to the gradient with respect to the mean.
LS_INLINE Vec3 screen_axis_backward(const View& view, int axis, const ScreenAxis& s, Floats inverse_depth,
                                    Floats v_centre, const Vec3& v_gradient) {
  const Vec3 forward = row_of(view, 2);
  const Floats v_held =
      select(s.held == s.tangent, -dot(v_gradient, forward) * inverse_depth, broadcast(0.0f));
  const Floats v_tangent = view.K[4 * axis] * (v_centre + v_held);
  const Floats v_depth = -(dot(v_gradient, s.gradient) + v_tangent * s.tangent) * inverse_depth;
  return row_of(view, axis) * (v_tangent * inverse_depth) + forward * v_depth;
}

// Only for Gaussians in view. `g` is their output from `project`. The view's culling limits and eps2d are not
// read.
LS_INLINE GaussianGradient project_backward(const View& view, const Floats (&position)[3],
                                            const Floats (&quat)[4], const Floats (&scale)[3], Floats opacity,
                                            const FootprintOf<Floats>& g, const FootprintOf<Floats>& v_g) {
  const Vec3 mean = {position[0], position[1], position[2]};
  const Floats inverse_depth = 1.0f / g.depth;
  const ScreenAxis u = screen_axis(view, 0, mean, inverse_depth),
                   v = screen_axis(view, 1, mean, inverse_depth);
  const Axes axes = axes_of(quat);

  // Twice the gradient with respect to the 2D covariance. That gradient is -conic v_conic conic.
  const Floats p = 2.0f * v_g.a * g.a + v_g.b * g.b, q = v_g.b * g.a + 2.0f * v_g.c * g.b;
  const Floats r = 2.0f * v_g.a * g.b + v_g.b * g.c, s = v_g.b * g.b + 2.0f * v_g.c * g.c;
  const Floats v_xx = -(g.a * p + g.b * q), v_xy = -(g.b * p + g.c * q), v_yy = -(g.b * r + g.c * s);

  GaussianGradient out;
  Vec3 v_u = {}, v_v = {}, torque = {}, stretch[3] = {};
  const auto through_axis = [&](const Vec3& direction, int k) {
    const Vec3 e = direction * scale[k];
    const Floats mu = dot(u.gradient, e), mv = dot(v.gradient, e);
    const Floats v_mu = v_xx * mu + v_xy * mv, v_mv = v_xy * mu + v_yy * mv;
    const Vec3 v_e = u.gradient * v_mu + v.gradient * v_mv;
    out.scale[k] = dot(v_e, direction);
    v_u = v_u + e * v_mu, v_v = v_v + e * v_mv, torque = torque + cross(e, v_e);
    stretch[0] = stretch[0] + e * v_e.x, stretch[1] = stretch[1] + e * v_e.y,
    stretch[2] = stretch[2] + e * v_e.z;
  };
  through_axis(axes.first, 0);
  through_axis(axes.second, 1);
  through_axis(axes.third, 2);

  // A small rotation w changes the quaternion by (0, w) quat / 2, so v_quat = 2 (0, torque) quat / |quat|^2.
  const Vec3 vector = {quat[1], quat[2], quat[3]};
  torque = torque * (2.0f / (quat[0] * quat[0] + dot(vector, vector)));
  const Vec3 v_vector = torque * quat[0] + cross(torque, vector);
  out.quat[0] = -dot(torque, vector), out.quat[1] = v_vector.x, out.quat[2] = v_vector.y,
  out.quat[3] = v_vector.z;

  const Vec3 v_mean = screen_axis_backward(view, 0, u, inverse_depth, v_g.x, v_u) +
                      screen_axis_backward(view, 1, v, inverse_depth, v_g.y, v_v) +
                      row_of(view, 2) * v_g.depth;
  out.mean[0] = v_mean.x, out.mean[1] = v_mean.y, out.mean[2] = v_mean.z;
  out.opacity[0] = v_g.log2_opacity * kLog2e / opacity;
  LS_UNROLL for (int i = 0; i < 3; ++i) {
    const Vec3 row = stretch[i] + mean * out.mean[i];
    out.affine[4 * i] = row.x, out.affine[4 * i + 1] = row.y, out.affine[4 * i + 2] = row.z;
    out.affine[4 * i + 3] = out.mean[i];
  }
  return out;
}

// A dual number: a value with its derivatives in x, y and z, for forward-mode differentiation of `harmonics`.
struct Jet {
  float value, dx = 0.0f, dy = 0.0f, dz = 0.0f;
};

LS_INLINE Jet operator*(float k, Jet a) { return {k * a.value, k * a.dx, k * a.dy, k * a.dz}; }
LS_INLINE Jet operator+(Jet a, Jet b) { return {a.value + b.value, a.dx + b.dx, a.dy + b.dy, a.dz + b.dz}; }
LS_INLINE Jet operator-(Jet a, Jet b) { return a + -1.0f * b; }
LS_INLINE Jet operator-(Jet a, float k) { return {a.value - k, a.dx, a.dy, a.dz}; }
LS_INLINE Jet operator*(Jet a, Jet b) {
  return {a.value * b.value, a.dx * b.value + a.value * b.dx, a.dy * b.value + a.value * b.dy,
          a.dz * b.value + a.value * b.dz};
}

LS_INLINE bool has_color_gradient(const float* rgb, const float* v_rgb) {
  return (rgb[0] > 0.0f && v_rgb[0] != 0.0f) || (rgb[1] > 0.0f && v_rgb[1] != 0.0f) ||
         (rgb[2] > 0.0f && v_rgb[2] != 0.0f);
}

// Writes v_mean and the nonzero entries of v_coefficients, which the caller must clear first. `rgb` is
// the output of `shade`, or zero for a Gaussian out of view.
LS_INLINE void shade_backward(int degree, Coefficients<const float> coefficients, const float* mean,
                              const float* viewmat, const float* rgb, const float* v_rgb,
                              Coefficients<float> v_coefficients, float* v_mean) {
  float v[3];
  for (int i = 0; i < 3; ++i) v[i] = rgb[i] > 0.0f ? v_rgb[i] : 0.0f, v_mean[i] = 0.0f;
  if (!has_color_gradient(rgb, v_rgb)) return;

  const Sight d = sight_of(mean, viewmat);
  Jet basis[kMaxHarmonics], sum = {0.0f};
  harmonics(degree, Jet{d.x, 1, 0, 0}, Jet{d.y, 0, 1, 0}, Jet{d.z, 0, 0, 1}, basis);
  LS_UNROLL for (int k = 0; k < kMaxHarmonics; ++k) {
    if (k >= (degree + 1) * (degree + 1)) break;
    const float* const c = coefficients[k];
    sum = sum + (c[0] * v[0] + c[1] * v[1] + c[2] * v[2]) * basis[k];
    for (int i = 0; i < 3; ++i)
      v_coefficients[k][i] = basis[k].value * v[i];  // they may be the same memory as `c`
  }
  // Moving the mean along the view direction does not change the colour, so that component is removed.
  const float along = sum.dx * d.x + sum.dy * d.y + sum.dz * d.z;
  v_mean[0] = (sum.dx - along * d.x) * d.inverse_distance;
  v_mean[1] = (sum.dy - along * d.y) * d.inverse_distance;
  v_mean[2] = (sum.dz - along * d.z) * d.inverse_distance;
}

}  // namespace ls
