// Adds up the tiles' gradients in the order of the tiles, so that the sums are the same on any thread count.
#pragma once
#include <map>
#include <mutex>
#include <vector>

#include "blocks.h"

#include "../gradients.h"

namespace ls {

// One tile's gradients. Each Gaussian that contributed to the tile has a "line": an index into these arrays.
struct TileGradients {
  std::vector<unsigned> ids;
  std::vector<Moments<float>> moments;
  std::vector<float> rows;  // [lines,D]

  int add_line(unsigned id, long channels) {
    ids.push_back(id);
    moments.push_back({});
    rows.resize(rows.size() + channels);
    return int(ids.size()) - 1;
  }

  LS_INLINE void add(int line, const Moments<Floats>& lanes) {
    Moments<float>& m = moments[line];
    m = {m.one + total(lanes.one),
         m.x + total(lanes.x),
         m.y + total(lanes.y),
         m.xx + total(lanes.xx),
         m.xy + total(lanes.xy),
         m.yy + total(lanes.yy),
         m.absolute_x + total(lanes.absolute_x),
         m.absolute_y + total(lanes.absolute_y)};
  }
};

class GradientSums {
 public:
  GradientSums(const Screen& screen, long channels, const CanvasGradient& gradient)
      : screen_(screen), channels_(channels), gradient_(gradient) {}

  // Every tile must submit its gradients. A tile that finishes out of order is queued, so its thread does not
  // wait for earlier tiles.
  void submit(const Tile& tile, TileGradients gradients) {
    const std::lock_guard<std::mutex> lock(mutex_);
    waiting_.emplace(tile.index(), std::move(gradients));
    for (; !waiting_.empty() && waiting_.begin()->first == next_; ++next_) {
      accumulate(waiting_.begin()->second);
      waiting_.erase(waiting_.begin());
    }
  }

 private:
  void accumulate(const TileGradients& gradients) const {
    for (size_t line = 0; line < gradients.ids.size(); ++line) {
      const long id = gradients.ids[line];
      const Footprint part = footprint_gradient(screen_.footprints[id], gradients.moments[line]);
      Footprint& sum = gradient_.footprints[id];
      sum.x += part.x, sum.y += part.y, sum.a += part.a, sum.b += part.b, sum.c += part.c;
      sum.depth += part.depth, sum.y_precision += part.y_precision, sum.log2_opacity += part.log2_opacity;
      for (long c = 0; c < channels_; ++c)
        gradient_.rows[id * channels_ + c] += gradients.rows[line * channels_ + c];
    }
  }

  const Screen screen_;
  const long channels_;
  const CanvasGradient gradient_;
  std::mutex mutex_;
  std::map<int, TileGradients> waiting_;
  int next_ = 0;
};

}  // namespace ls
