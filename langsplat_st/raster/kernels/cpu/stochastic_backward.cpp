// Unbiased estimates of the gradient of sorted blending, without sorting.
//
// A fragment's `worth`, d = v_image . row + v_alpha, is the loss's gradient with respect to its blending
// weight. The background's is 0. Each sample adds v_image to the gradient of its winner's row. The two
// estimators differ in what a sample adds to v_log_alpha:
//   two winners: the winner gets its d minus the d of the next accepted fragment. No other gets anything.
//   replay:      the winner gets its d, and each fragment in front of the winner gets -d alpha / (1 - alpha),
//                with the winner's d and that fragment's alpha.
#include <memory>
#include <utility>

#include "contest.h"
#include "gradient_sums.h"
#include "parallel.h"

namespace ls {
namespace {

// kPlaces is 2 for two winners, and 1 for replay. kChannels is the channel count if that is small enough to
// unroll, or else 0.
template <int kPlaces, int kChannels>
class Worker {
 public:
  Worker(const Screen& screen, const Canvas& canvas, const CanvasGradient& gradient, int spp,
         unsigned long long seed)
      : screen_(screen), canvas_(canvas), gradient_(gradient), spp_(spp), seed_(seed) {}

  TileGradients work(const Tile& tile, const Slabs& slabs) {
    lines_.assign(slabs.ends.empty() ? 0 : slabs.ends.back(), -1);
    for (int first = 0; first < spp_; first += kGroup) {
      if (first > 0) Interruption::check();
      const int samples = std::min(kGroup, spp_ - first);
      nearest_.run(screen_, tile, slabs, samples, salt_of(seed_, first / kGroup));
      credit_winners(tile, slabs, samples);
      if constexpr (kPlaces == 1) replay(tile, slabs, samples);
    }
    return std::exchange(gradients_, {});
  }

 private:
  LS_INLINE long channels() const { return kChannels ? kChannels : canvas_.channels; }

  LS_INLINE int line_of(const Slabs& slabs, long index) {
    if (lines_[index] < 0) lines_[index] = gradients_.add_line(slabs.candidates[index].id, channels());
    return lines_[index];
  }

  LS_INLINE float worth_of(const Slabs& slabs, int index, long pixel) const {
    if (index < 0) return 0.0f;
    const float *row = canvas_.rows + slabs.candidates[index].id * channels(),
                *v = gradient_.image + pixel * channels();
    float sum = gradient_.alphas[pixel];
    long c = 0;
    if (channels() >= kLanes) {
      Floats sums = {};
      for (; c + kLanes <= channels(); c += kLanes) sums += load(row + c) * load(v + c);
      sum += total(sums);
    }
    for (; c < channels(); ++c) sum += row[c] * v[c];
    return sum;
  }

  void credit_winners(const Tile& tile, const Slabs& slabs, int samples) {
    const float weight = 1.0f / float(spp_);
    std::memset(worth_, 0, sizeof worth_);
    for_blocks(tile.blocks_in_image(), [&](int block) {
      last_winner_[block] = -1;
      tile.for_pixels(block, [&](int local, long pixel) {
        const float x = float(tile.xs(block)[local % kLanes]) + 0.5f;
        const float y = float(tile.ys(block, local / kLanes)[local % kLanes]) + 0.5f;
        for (int s = 0; s < samples; ++s) {
          const int index = nearest_.winner(s, block, local);
          if (index < 0) continue;
          float worth = weight * worth_of(slabs, index, pixel);
          if constexpr (kPlaces == 2) {
            worth -= weight * worth_of(slabs, nearest_.place(s, block, 1).entries.at(local), pixel);
          } else {
            worth_[block][s].set(local, worth);
            last_winner_[block] = std::max(last_winner_[block], index);
          }
          const long line = line_of(slabs, index);
          for (long c = 0; c < channels(); ++c)
            gradients_.rows[line * channels() + c] += weight * gradient_.image[pixel * channels() + c];
          const Footprint& g = screen_.footprints[slabs.candidates[index].id];
          if (is_capped(g, x - g.x, y - g.y)) continue;
          gradients_.moments[line].add(worth, x - g.x, y - g.y);
          gradients_.moments[line].add_absolute(worth, x - g.x, y - g.y, g);
        }
      });
    });
  }

  void replay(const Tile& tile, const Slabs& slabs, int samples) {
    Blocks open = tile.blocks_in_image();
    long i = 0;
    for (const long end : slabs.ends) {
      if (screen_.order == kCenter) {
        for_blocks(open, [&](int block) { open &= ~(Blocks(last_winner_[block] < i) << block); });
      }
      if (!open) break;
      for (; i < end; ++i) {
        const Candidate candidate = slabs.candidates[i];
        if (!(candidate.box & open)) continue;
        const TileFootprint footprint(screen_.footprints[candidate.id], tile);
        const Blocks blocks = footprint.coverage() & candidate.box & open;
        if (!blocks) continue;
        const bool tilted = screen_.order == kPlane;
        const Plane plane(tilted ? screen_.shapes[candidate.id] : Shape{}, candidate.depth);
        Moments<Floats> moments = {};
        for_blocks(blocks, [&](int block) {
          PerPixel<Floats> behind = {};
          for (int s = 0; s < samples; ++s) {
            const auto& winners = nearest_.place(s, block);
            LS_UNROLL for (int v = 0; v < kBlockVectors; ++v) {
              const Floats depth = winners.depths.vectors[v];
              const Floats own = tilted ? plane.depth_at(footprint.dx(block), footprint.dy(block, v))
                                        : broadcast(candidate.depth);
              const Ints winner = winners.entries.vectors[v];
              const Mask in_front =
                  ((depth > own) & (winner != int(i))) | ((depth == own) & (winner > int(i)));
              behind.vectors[v] += select(in_front, worth_[block][s].vectors[v], Floats{});
            }
          }
          const PerPixel<Floats> alphas = footprint.alphas(block);
          LS_UNROLL for (int v = 0; v < kBlockVectors; ++v) {
            const Floats alpha = select(alphas.vectors[v] < kNearlyMaxAlpha, alphas.vectors[v], Floats{});
            const Floats v_log_alpha = behind.vectors[v] * alpha / (alpha - 1.0f);
            const Floats dx = footprint.dx(block), dy = footprint.dy(block, v);
            moments.add(v_log_alpha, dx, dy);
            moments.add_absolute(v_log_alpha, dx, dy, screen_.footprints[candidate.id]);
          }
        });
        gradients_.add(line_of(slabs, i), moments);
      }
    }
  }

  const Screen screen_;
  const Canvas canvas_;
  const CanvasGradient gradient_;
  const int spp_;
  const unsigned long long seed_;
  NearestAccepted<kPlaces> nearest_{Entry::kIndex};
  TileGradients gradients_;
  std::vector<int> lines_;  // each candidate's line in `gradients_`, or -1
  PerPixel<Floats> worth_[kBlocks][kGroup];
  int last_winner_[kBlocks];
};

template <int kPlaces, int kChannels>
void estimate(const Screen& screen, const Canvas& canvas, const CanvasGradient& gradient, int spp,
              unsigned long long seed, int threads) {
  GradientSums sums(screen, canvas.channels, gradient);
  for_tiles(screen, threads, [&]() -> TileWorker {
    const auto worker = std::make_shared<Worker<kPlaces, kChannels>>(screen, canvas, gradient, spp, seed);
    return [&sums, worker](const Tile& tile, Slabs& slabs) { sums.submit(tile, worker->work(tile, slabs)); };
  });
}

}  // namespace

void blend_stochastic_backward(const Screen& screen, const Canvas& canvas, const CanvasGradient& gradient,
                               int spp, unsigned long long seed, bool replay, int threads) {
  const bool rgb = canvas.channels == 3;
  const auto run = replay ? (rgb ? estimate<1, 3> : estimate<1, 0>) : (rgb ? estimate<2, 3> : estimate<2, 0>);
  run(screen, canvas, gradient, spp, seed, threads);
}

}  // namespace ls
