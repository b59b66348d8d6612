// View-dependent colour from real spherical harmonics, in the order and with the signs of 3DGS.
#pragma once

namespace ls {

constexpr int kMaxHarmonics = 25;  // degree 4

// One Gaussian's coefficients, each of three floats. The first need not lie beside the others.
template <class T>
struct Coefficients {
  T *first, *others;
  LS_INLINE T* operator[](int k) const { return k == 0 ? first : others + 3 * (k - 1); }
};

// All the Gaussians' coefficients: `sh` [N,count,3], or as trainers keep them, `sh` [N,1,3] and `rest`
// [N,count-1,3].
template <class T>
struct Harmonics {
  T *sh, *rest;
  int count;
  LS_INLINE Coefficients<T> of(long long i) const {
    return rest ? Coefficients<T>{sh + 3 * i, rest + 3 * (count - 1) * i}
                : Coefficients<T>{sh + 3 * count * i, sh + 3 * count * i + 3};
  }
};

// Writes the (degree + 1)^2 basis functions of a unit direction. T is float, or carries derivatives too.
template <class T>
LS_INLINE void harmonics(int degree, T x, T y, T z, T (&basis)[kMaxHarmonics]) {
  basis[0] = T{0.28209479177f};
  if (degree < 1) return;
  basis[1] = -0.48860251190f * y;
  basis[2] = 0.48860251190f * z;
  basis[3] = -0.48860251190f * x;
  if (degree < 2) return;
  // cosN + i sinN = (x + iy)^N
  const T zz = z * z, cos2 = x * x - y * y, sin2 = 2.0f * x * y;
  basis[4] = 0.54627421530f * sin2;
  basis[5] = -1.09254843059f * z * y;
  basis[6] = 0.31539156525f * (3.0f * zz - 1.0f);
  basis[7] = -1.09254843059f * z * x;
  basis[8] = 0.54627421530f * cos2;
  if (degree < 3) return;
  const T cos3 = x * cos2 - y * sin2, sin3 = x * sin2 + y * cos2;
  basis[9] = -0.59004358993f * sin3;
  basis[10] = 1.44530572132f * z * sin2;
  basis[11] = -0.45704579946f * (5.0f * zz - 1.0f) * y;
  basis[12] = 0.37317633259f * (5.0f * zz - 3.0f) * z;
  basis[13] = -0.45704579946f * (5.0f * zz - 1.0f) * x;
  basis[14] = 1.44530572132f * z * cos2;
  basis[15] = -0.59004358993f * cos3;
  if (degree < 4) return;
  basis[16] = 0.62583573545f * (x * sin3 + y * cos3);
  basis[17] = -1.77013076978f * z * sin3;
  basis[18] = 0.47308734788f * (7.0f * zz - 1.0f) * sin2;
  basis[19] = -0.66904654356f * (7.0f * zz - 3.0f) * z * y;
  basis[20] = 0.10578554692f * ((35.0f * zz - 30.0f) * zz + T{3.0f});
  basis[21] = -0.66904654356f * (7.0f * zz - 3.0f) * z * x;
  basis[22] = 0.47308734788f * (7.0f * zz - 1.0f) * cos2;
  basis[23] = -1.77013076978f * z * cos3;
  basis[24] = 0.62583573545f * (x * cos3 - y * sin3);
}

// The view direction from a camera to a Gaussian in front of it, in the world frame.
struct Sight {
  float x, y, z;  // of unit length
  float inverse_distance;
};

LS_INLINE Sight sight_of(const float* mean, const float* viewmat) {
  // The ray from the eye to the mean is R^-1 p, with p the mean in the camera's frame. The columns of R^-1
  // are cross products of R's rows over det R.
  float ray[3] = {0.0f, 0.0f, 0.0f}, determinant = 0.0f;
  for (int i = 0; i < 3; ++i) {
    const float *r = viewmat + 4 * i, *s = viewmat + 4 * ((i + 1) % 3), *t = viewmat + 4 * ((i + 2) % 3);
    const float p = r[0] * mean[0] + r[1] * mean[1] + r[2] * mean[2] + r[3];
    const float column[3] = {s[1] * t[2] - s[2] * t[1], s[2] * t[0] - s[0] * t[2], s[0] * t[1] - s[1] * t[0]};
    for (int j = 0; j < 3; ++j) ray[j] += p * column[j];
    determinant += r[0] * column[0];
  }
  const float unit =
      (determinant < 0.0f ? -1.0f : 1.0f) / root(ray[0] * ray[0] + ray[1] * ray[1] + ray[2] * ray[2]);
  return {ray[0] * unit, ray[1] * unit, ray[2] * unit, determinant * unit};
}

// The colour that a camera sees of a Gaussian in front of it.
LS_INLINE void shade(int degree, Coefficients<const float> coefficients, const float* mean,
                     const float* viewmat, float* rgb) {
  const Sight sight = sight_of(mean, viewmat);
  float basis[kMaxHarmonics], sum[3] = {0.5f, 0.5f, 0.5f};
  harmonics(degree, sight.x, sight.y, sight.z, basis);
  // A fixed trip count lets compilers unroll this and keep `basis` in registers.
  LS_UNROLL for (int k = 0; k < kMaxHarmonics; ++k) {
    if (k >= (degree + 1) * (degree + 1)) break;
    for (int channel = 0; channel < 3; ++channel) sum[channel] += basis[k] * coefficients[k][channel];
  }
  for (int channel = 0; channel < 3; ++channel) rgb[channel] = sum[channel] > 0.0f ? sum[channel] : 0.0f;
}

}  // namespace ls
