// The loss of training at one value of a picture: a mix of L1 and 1 - SSIM, with the window and the zero
// padding of 3DGS. `x` is the render's value, and `y` the photo's.
//
// Each pass filters a few quantities with the window. The first gives the loss and its slopes. The second
// filters those slopes, since a symmetric filter is its own adjoint, and gives the gradient.
#pragma once

namespace ls {

constexpr int kSsimRadius = 5, kSsimTaps = 2 * kSsimRadius + 1;
constexpr int kSsimMoments = 4, kSsimSlopes = 3;

// A Gaussian with a standard deviation of 1.5 pixels, whose taps sum to 1.
LS_INLINE float ssim_tap(int k) {
  const int d = k < kSsimRadius ? kSsimRadius - k : k - kSsimRadius;
  return d == 0   ? 0.266011725f
         : d == 1 ? 0.213005538f
         : d == 2 ? 0.109360690f
         : d == 3 ? 0.036000772f
         : d == 4 ? 0.007598758f
                  : 0.001028380f;
}

LS_INLINE void ssim_moments(float x, float y, float (&moments)[kSsimMoments]) {
  moments[0] = x, moments[1] = y, moments[2] = x * x + y * y, moments[3] = x * y;
}

// `means` are the filtered moments. The slopes are half of SSIM's derivative by the means of x and of x y,
// and minus that by the mean of x^2.
LS_INLINE float loss_at(float x, float y, const float (&means)[kSsimMoments], float ssim_share,
                        float (&slopes)[kSsimSlopes]) {
  constexpr float kC1 = 1e-4f, kC2 = 9e-4f;
  const float cross = means[0] * means[1], power = means[0] * means[0] + means[1] * means[1];
  const float per_power = 1.0f / (power + kC1), per_variance = 1.0f / (means[2] - power + kC2);
  const float luminance = (2.0f * cross + kC1) * per_power,
              contrast = (2.0f * (means[3] - cross) + kC2) * per_variance;
  slopes[1] = luminance * per_variance, slopes[2] = slopes[1] * contrast;
  slopes[0] =
      (means[1] - means[0] * luminance) * contrast * per_power - means[1] * slopes[1] + means[0] * slopes[2];
  return (1.0f - ssim_share) * fabsf(x - y) + ssim_share * (1.0f - luminance * contrast);
}

// The derivative of the summed loss by x, from the filtered slopes.
LS_INLINE float loss_gradient(float x, float y, const float (&slopes)[kSsimSlopes], float ssim_share) {
  return (1.0f - ssim_share) * float((x > y) - (x < y)) -
         2.0f * ssim_share * (slopes[0] + y * slopes[1] - x * slopes[2]);
}

}  // namespace ls
