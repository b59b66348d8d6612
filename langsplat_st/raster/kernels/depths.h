// Per-fragment depths, for plane and volume modes. In centre mode, all fragments have their centre's depth.
//
// Both modes work in the frame in which the Gaussian is a unit sphere. Depths are camera z, as everywhere.
#pragma once
#include "projection.h"

namespace ls {

enum Order { kCenter, kPlane, kVolume };

// The smallest scale, as a fraction of the longest: a flat Gaussian still needs an invertible covariance.
constexpr float kThinnest = 1e-4f;
// The most standard deviations by which a collision can precede the peak. It follows from kLeastShare.
constexpr float kFarthestFlight = 6.1f;
constexpr float kReachSigmas = 4.0f, kReachPixels = 2.0f;
constexpr float kLeastShare = 1e-9f;

// One row of the [N,10] array that `orient` writes. In the unit sphere's frame, the ray through the pixel at
// (dx, dy) from the centre advances by centre + dx per_x + dy per_y for each unit of depth.
struct Shape {
  float centre[3], per_x[3], per_y[3];
  // How far a fragment's depth may be from the centre's. The eps2d blur lets rays hit a flat Gaussian that is
  // seen edge on, although they meet its plane far away. Without this limit, such a fragment could land in
  // front of a wall that hides the Gaussian.
  float reach;
};

LS_INLINE void shape_of(const View& view, const Floats (&position)[3], const Floats (&quat)[4],
                        const Floats (&scale)[3], Floats (&out)[10]) {
  const Vec3 mean = {position[0], position[1], position[2]};
  const Vec3 right = row_of(view, 0), down = row_of(view, 1), forward = row_of(view, 2);
  const Floats depth = depth_of(view, mean), inverse = 1.0f / dot(right, cross(down, forward));
  // The columns of the inverse of the camera's rotation.
  const Vec3 x = cross(down, forward) * inverse, y = cross(forward, right) * inverse,
             z = cross(right, down) * inverse;
  const Vec3 centre = x * ((dot(right, mean) + view.viewmat[3]) / depth) +
                      y * ((dot(down, mean) + view.viewmat[7]) / depth) + z;

  const Axes axes = axes_of(quat);
  const Vec3 directions[3] = {axes.first, axes.second, axes.third};
  const Floats lengths[3] = {greater(scale[0], -scale[0]), greater(scale[1], -scale[1]),
                             greater(scale[2], -scale[2])};
  const Floats longest = greater(greater(lengths[0], lengths[1]), lengths[2]);
  const Floats least = greater(kThinnest * longest, 1e-8f * depth);
  out[9] = kReachSigmas * longest + (kReachPixels / (view.K[0] < 0.0f ? -view.K[0] : view.K[0])) * depth;
  for (int k = 0; k < 3; ++k) {
    const Vec3 axis = directions[k] * (1.0f / greater(lengths[k], least));
    out[k] = dot(axis, centre), out[3 + k] = dot(axis, x) / view.K[0], out[6 + k] = dot(axis, y) / view.K[4];
  }
}

LS_INLINE Floats within(Floats depth, float centre_depth, float reach) {
  return lesser(greater(depth, broadcast(centre_depth - reach)), broadcast(centre_depth + reach));
}

// Plane mode: the plane through the mean with normal inverse(covariance) * mean, in the camera's frame. On
// this plane, 1 / depth is an affine function of the pixel's position.
struct Plane {
  float depth, reach, tilt_x, tilt_y;

  Plane() = default;
  LS_INLINE Plane(const Shape& s, float centre_depth) : depth(centre_depth), reach(s.reach) {
    const float* c = s.centre;
    const float inverse = 1.0f / (c[0] * c[0] + c[1] * c[1] + c[2] * c[2]);
    tilt_x = (c[0] * s.per_x[0] + c[1] * s.per_x[1] + c[2] * s.per_x[2]) * inverse;
    tilt_y = (c[0] * s.per_y[0] + c[1] * s.per_y[1] + c[2] * s.per_y[2]) * inverse;
  }

  // A ray that does not meet the plane gets the centre's depth.
  LS_INLINE Floats depth_at(Floats dx, Floats dy) const {
    const Floats nearness = 1.0f + tilt_x * dx + tilt_y * dy;
    return within(depth / select(nearness > 1e-9f, nearness, broadcast(1.0f)), depth, reach);
  }
};

// Volume mode. Along a ray, a Gaussian's density is a 1D Gaussian in depth, with this peak and sigma.
struct Passage {
  Floats peak, sigma;
};

LS_INLINE Passage passage_at(const Shape& s, float centre_depth, Floats dx, Floats dy) {
  Floats square = broadcast(0.0f), along = broadcast(0.0f);
  for (int k = 0; k < 3; ++k) {
    const Floats ray = s.centre[k] + s.per_x[k] * dx + s.per_y[k] * dy;
    square += ray * ray, along += ray * s.centre[k];
  }
  return {within(centre_depth * along / square, centre_depth, s.reach), 1.0f / root(square)};
}

// The x for which P(X > x) = tail for a standard normal X, with tail <= 1/2. It is accurate to 4.5e-4
// (Abramowitz and Stegun 26.2.23).
LS_INLINE float upper_quantile(float tail) {
  const float t = root(-2.0f * logarithm(tail > 1e-30f ? tail : 1e-30f));
  return t - (2.515517f + t * (0.802853f + t * 0.010328f)) /
                 (1.0f + t * (1.432788f + t * (0.189269f + t * 0.001308f)));
}

// Free-flight sampling: the depth at which a ray that drew u < alpha collides. The density in front of the
// camera is scaled so that its total opacity is alpha. The collision then comes after the fraction
// ln(1 - u) / ln(1 - alpha) of that density.
LS_INLINE float flight_depth(float peak, float sigma, float alpha, float u) {
  const float ahead = peak > kFarthestFlight * sigma ? 1.0f : normal_below(peak / sigma);
  const float ratio = logarithm1p(-u) / logarithm1p(-alpha),
              share = ratio > kLeastShare ? ratio : kLeastShare;
  const float before = (1.0f - ahead) + share * ahead, after = (1.0f - share) * ahead;
  const float depth = peak + sigma * (before < after ? -upper_quantile(before) : upper_quantile(after));
  return depth > 1e-30f ? depth : 1e-30f;
}

}  // namespace ls
