// From a 3D Gaussian to its footprint, with gsplat's pinhole conventions.
#pragma once
#include "fragment.h"

namespace ls {

constexpr float kMaxRadius = 1073741824.0f;  // 2^30, so that a radius fits an int
constexpr float kLargestFloat = 3.4e38f;
constexpr float kJacobianMargin = 0.15f;  // of the image's size: gsplat's 0.3 tan(half field of view)

struct View {
  const float* viewmat;  // [4,4], camera from world
  const float* K;        // [3,3]
  int width, height;
  float near_plane, far_plane, radius_clip, eps2d;
};

struct Vec3 {
  Floats x, y, z;
};

LS_INLINE Floats dot(const Vec3& a, const Vec3& b) { return a.x * b.x + a.y * b.y + a.z * b.z; }

LS_INLINE Vec3 cross(const Vec3& a, const Vec3& b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

LS_INLINE Vec3 operator*(const Vec3& a, Floats s) { return {a.x * s, a.y * s, a.z * s}; }

LS_INLINE Vec3 operator+(const Vec3& a, const Vec3& b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }

LS_INLINE Vec3 row_of(const View& view, int row) {
  const float* r = view.viewmat + 4 * row;
  return {broadcast(r[0]), broadcast(r[1]), broadcast(r[2])};
}

LS_INLINE Floats depth_of(const View& view, const Vec3& mean) {
  const float* forward = view.viewmat + 8;
  return forward[0] * mean.x + forward[1] * mean.y + forward[2] * mean.z + forward[3];
}

// The columns of the rotation of a wxyz quaternion of any length.
struct Axes {
  Vec3 first, second, third;
};

LS_INLINE Axes axes_of(const Floats (&quat)[4]) {
  const Floats w = quat[0], x = quat[1], y = quat[2], z = quat[3];
  const Floats k = 2.0f / (w * w + x * x + y * y + z * z);
  return {{1.0f - k * (y * y + z * z), k * (x * y + w * z), k * (x * z - w * y)},
          {k * (x * y - w * z), 1.0f - k * (x * x + z * z), k * (y * z + w * x)},
          {k * (x * z + w * y), k * (y * z - w * x), 1.0f - k * (x * x + y * y)}};
}

// One screen coordinate of a Gaussian's centre, and its gradient with respect to the world position.
struct ScreenAxis {
  Floats centre;
  Vec3 gradient;
  Floats tangent, held;  // x/z or y/z, and its clamped value, at which the gradient is taken
};

LS_INLINE ScreenAxis screen_axis(const View& view, int axis, const Vec3& mean, Floats inverse_depth) {
  const float *row = view.viewmat + 4 * axis, *forward = view.viewmat + 8;
  const float focal = view.K[4 * axis], principal = view.K[3 * axis + 2];
  const float size = float(axis == 0 ? view.width : view.height);
  const Floats tangent = (row[0] * mean.x + row[1] * mean.y + row[2] * mean.z + row[3]) * inverse_depth;
  // The Jacobian is taken at a point clamped to near the image. Otherwise Gaussians far to the side would
  // smear across the image.
  const Floats held = lesser(greater(tangent, broadcast((-kJacobianMargin * size - principal) / focal)),
                             broadcast(((1.0f + kJacobianMargin) * size - principal) / focal));
  const Vec3 direction = {row[0] - held * forward[0], row[1] - held * forward[1], row[2] - held * forward[2]};
  return {focal * tangent + principal, direction * (focal * inverse_depth), tangent, held};
}

// False if a Gaussian of this squared half-width misses the image along one axis, or has a NaN.
LS_INLINE Mask reaches(Floats centre, Floats squared_radius, int size) {
  const Floats gap = greater(greater(-centre, centre - float(size)), broadcast(0.0f));
  return (gap * gap < squared_radius) & (centre == centre);
}

struct Projected {
  FootprintOf<Floats> footprint;
  Floats radius_x, radius_y;  // whole pixels
};

// Fills `out` and returns which lanes are in view. A Gaussian with a NaN, a zero quaternion or an overflow
// counts as out of view.
LS_INLINE Mask project(const View& view, const Floats (&position)[3], const Floats (&quat)[4],
                       const Floats (&scale)[3], Floats opacity, Projected& out) {
  const Vec3 mean = {position[0], position[1], position[2]};
  const Floats depth = depth_of(view, mean);
  Mask seen = (depth >= view.near_plane) & (depth <= view.far_plane) & (opacity >= 1.0f / 255.0f);
  if (!any(seen)) return seen;

  const Floats inverse_depth = 1.0f / depth;
  const ScreenAxis u = screen_axis(view, 0, mean, inverse_depth),
                   v = screen_axis(view, 1, mean, inverse_depth);
  const Floats log2_opacity = logarithm2(opacity);
  const Floats reach = (2.0f / kLog2e) * (log2_opacity - kLog2MinAlpha);  // squared, in standard deviations

  // A cheap bounding-sphere test culls most Gaussians that are off screen.
  const Floats sphere = scale[0] * scale[0] + scale[1] * scale[1] + scale[2] * scale[2];
  seen = seen & reaches(u.centre, reach * (dot(u.gradient, u.gradient) * sphere + view.eps2d), view.width) &
         reaches(v.centre, reach * (dot(v.gradient, v.gradient) * sphere + view.eps2d), view.height);
  if (!any(seen)) return seen;

  const Axes axes = axes_of(quat);
  const Vec3 e0 = axes.first * scale[0], e1 = axes.second * scale[1], e2 = axes.third * scale[2];

  // The 2D covariance is the Gram matrix of mu and mv, plus the eps2d blur.
  const Vec3 mu = {dot(u.gradient, e0), dot(u.gradient, e1), dot(u.gradient, e2)};
  const Vec3 mv = {dot(v.gradient, e0), dot(v.gradient, e1), dot(v.gradient, e2)};
  const Floats var_x = dot(mu, mu) + view.eps2d, var_y = dot(mv, mv) + view.eps2d;
  const Floats y_precision = 1.0f / var_y;
  // det / var_y by Lagrange's identity, which has no subtraction of large terms.
  const Vec3 area = cross(mu, mv);
  const Floats row_variance =
      dot(area, area * y_precision) + view.eps2d * (var_x + var_y - view.eps2d) * y_precision;
  const Floats a = 1.0f / row_variance, slope = dot(mu, mv) * y_precision;

  out.footprint = {u.centre, v.centre,    a,           -a * slope, a * slope * slope + y_precision,
                   depth,    y_precision, log2_opacity};
  out.radius_x = round_up(lesser(root(reach * var_x), broadcast(kMaxRadius)));
  out.radius_y = round_up(lesser(root(reach * var_y), broadcast(kMaxRadius)));
  return seen & (row_variance + var_x + var_y < kLargestFloat) & (out.footprint.c < kLargestFloat) &
         reaches(u.centre, reach * var_x, view.width) & reaches(v.centre, reach * var_y, view.height) &
         (greater(out.radius_x, out.radius_y) > view.radius_clip);
}

}  // namespace ls
