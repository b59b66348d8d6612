#include "chunks.h"

#include <cmath>
#include <numeric>

#include "parallel.h"

namespace ls {
namespace {

constexpr float kSlack = 1e-5f;  // relative: far more than float32's rounding in the projection

struct Point {
  float at[3];
  int id;
};

// How far a Gaussian's fragments reach, in world units. NaN if it is never drawn.
float size_of(const Gaussians& gaussians, long id) {
  const float *scale = gaussians.scales + 3 * id, *mean = gaussians.means + 3 * id;
  const float opacity = gaussians.opacities[id];
  for (int k = 0; k < 3; ++k) {
    if (!std::isfinite(mean[k]) || !std::isfinite(scale[k])) return NAN;
  }
  if (!(opacity >= 1.0f / 255.0f)) return NAN;
  if (opacity > 1.0f) return INFINITY;
  const float longest = std::max({std::abs(scale[0]), std::abs(scale[1]), std::abs(scale[2])});
  return longest * (std::sqrt(2.0f * std::log(255.001f * opacity)) + 0.01f);
}

void box_around(const Point* begin, const Point* end, long step, float (&low)[3], float (&high)[3]) {
  for (int k = 0; k < 3; ++k) low[k] = high[k] = begin->at[k];
  for (long i = 0; i < end - begin; i += step) {
    for (int k = 0; k < 3; ++k)
      low[k] = std::min(low[k], begin[i].at[k]), high[k] = std::max(high[k], begin[i].at[k]);
  }
}

// Halves the points along their box's longest side, at a multiple of kChunk, until each part is a chunk.
void split(Point* begin, Point* end, int threads) {
  const long count = end - begin;
  if (count <= kChunk) return;
  float low[3], high[3];
  box_around(begin, end, count / 64 + 1, low, high);
  int axis = 0;
  for (int k = 1; k < 3; ++k) axis = high[k] - low[k] > high[axis] - low[axis] ? k : axis;
  Point* const middle = begin + (count / kChunk + 1) / 2 * kChunk;
  std::nth_element(begin, middle, end,
                   [&](const Point& a, const Point& b) { return a.at[axis] < b.at[axis]; });
  if (threads < 2 || count < 16384) return split(begin, middle, 1), split(middle, end, 1);
  auto helper = std::async(std::launch::async, split, begin, middle, threads / 2);
  split(middle, end, threads - threads / 2);
  helper.get();
}

// A range of numbers.
struct Span {
  float low, high;
};

// One of a chunk's coordinates in the camera's frame.
Span coordinate_of(const Bounds& bounds, const float* row) {
  float middle = row[3], half = kSlack * std::abs(row[3]);
  for (int k = 0; k < 3; ++k) {
    middle += row[k] * bounds.centre[k];
    half += std::abs(row[k]) * (bounds.half[k] + kSlack * (std::abs(bounds.centre[k]) + bounds.half[k]));
  }
  return {middle - half, middle + half};
}

// Bounds a chunk's pixels along one axis of the image.
class ImageAxis {
 public:
  ImageAxis(const View& view, int axis)
      : row_(view.viewmat + 4 * axis), focal_(view.K[4 * axis]), principal_(view.K[3 * axis + 2]) {
    // The projection's Jacobian is longest at an end of the range to which `screen_axis` clamps it.
    const float size = float(axis == 0 ? view.width : view.height), *forward = view.viewmat + 8;
    for (const float edge : {-kJacobianMargin * size, (1.0f + kJacobianMargin) * size}) {
      const float held = (edge - principal_) / focal_;
      const float length =
          std::hypot(row_[0] - held * forward[0], row_[1] - held * forward[1], row_[2] - held * forward[2]);
      stretch_ = std::max(stretch_, 1.001f * length);
    }
    blur_ = 3.34f * std::sqrt(view.eps2d) + 2.0f;  // an opaque Gaussian reaches 3.33 standard deviations
  }

  Span pixels_of(const Bounds& bounds, Span inverse_depth) const {
    const Span x = coordinate_of(bounds, row_);
    const float low = x.low - stretch_ * bounds.size, high = x.high + stretch_ * bounds.size;
    const float a = focal_ * low * (low < 0.0f ? inverse_depth.high : inverse_depth.low);
    const float b = focal_ * high * (high > 0.0f ? inverse_depth.high : inverse_depth.low);
    if (a != a || b != b) return {-INFINITY, INFINITY};
    return {std::min(a, b) + principal_ - blur_, std::max(a, b) + principal_ + blur_};
  }

 private:
  const float *row_, focal_, principal_;
  float stretch_ = 0.0f, blur_;
};

}  // namespace

long arrange_in_chunks(const Gaussians& gaussians, int* order, Bounds* bounds, int threads) {
  std::vector<float> sizes(gaussians.count), some;
  for_runs(gaussians.count, 65536, threads, [&](int, long begin, long end) {
    for (long id = begin; id < end; ++id) sizes[id] = size_of(gaussians, id);
  });
  for (long id = 0; id < gaussians.count; id += gaussians.count / 1000 + 1) {
    if (std::isfinite(sizes[id])) some.push_back(sizes[id]);
  }
  std::sort(some.begin(), some.end());
  const float usual = some.empty() ? 0.0f : some[3 * some.size() / 4];

  std::vector<Point> classes[kSizeClasses];
  classes[0].reserve(gaussians.count);
  for (long id = 0; id < gaussians.count; ++id) {
    if (std::isnan(sizes[id])) continue;
    int rank = 0;
    for (float most = usual; rank + 1 < kSizeClasses && sizes[id] > most; most *= 3.0f) ++rank;
    const float* const mean = gaussians.means + 3 * id;
    classes[rank].push_back({{mean[0], mean[1], mean[2]}, int(id)});
  }

  long chunks = 0;
  for (std::vector<Point>& points : classes) {
    split(points.data(), points.data() + points.size(), threads);
    for_runs(long(points.size()), 64 * kChunk, threads, [&](int, long begin, long end) {
      for (long first = begin; first < end; first += kChunk) {
        const long count = std::min<long>(kChunk, end - first), chunk = chunks + first / kChunk;
        float low[3], high[3];
        box_around(&points[first], &points[first] + count, 1, low, high);
        Bounds& out = bounds[chunk] = {};
        for (int k = 0; k < 3; ++k)
          out.centre[k] = low[k] / 2 + high[k] / 2, out.half[k] = high[k] / 2 - low[k] / 2;
        for (long i = 0; i < kChunk; ++i) {
          const int id = order[chunk * kChunk + i] = i < count ? points[first + i].id : -1;
          if (id >= 0) out.size = std::max(out.size, sizes[id]);
        }
      }
    });
    chunks += (long(points.size()) + kChunk - 1) / kChunk;
  }
  return chunks;
}

long chunks_in_view(const Bounds* bounds, long count, const View& view, Extent* extents, int threads) {
  constexpr int kDropped = 20;  // bits of a depth. That leaves eight ranks for each doubling.
  constexpr unsigned kOutOfView = 1u << (31 - kDropped);
  const ImageAxis across(view, 0), down(view, 1);
  std::vector<Extent> all(count);
  std::vector<unsigned> ranks(count);
  for_runs(count, 8192, threads, [&](int, long begin, long end) {
    for (long i = begin; i < end; ++i) {
      const Span z = coordinate_of(bounds[i], view.viewmat + 8);
      ranks[i] = kOutOfView;
      if (z.high < view.near_plane || z.low > view.far_plane) continue;
      const float nearest = z.low > view.near_plane ? z.low : view.near_plane;
      const Span inverse = {1.0f / z.high, 1.0f / nearest};
      const Span x = across.pixels_of(bounds[i], inverse), y = down.pixels_of(bounds[i], inverse);
      if (!all[i].set_box(Floats{x.low, x.high, y.low, y.high}, view.width, view.height)) continue;
      unsigned bits;  // positive floats order as their bits do
      std::memcpy(&bits, &nearest, sizeof bits);
      ranks[i] = bits >> kDropped & (kOutOfView - 1), bits = ranks[i] << kDropped;
      std::memcpy(&all[i].depth, &bits, sizeof bits);
      all[i].id = unsigned(i);
    }
  });
  std::vector<long> next(kOutOfView + 2);
  for (const unsigned rank : ranks) ++next[rank + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  const long in_view = next[kOutOfView];
  for (long i = 0; i < count; ++i) {
    if (ranks[i] != kOutOfView) extents[next[ranks[i]]++] = all[i];
  }
  return in_view;
}

}  // namespace ls
