// The gradient of sorted blending, by the same front-to-back traversal as the forward pass.
//
// A fragment's `worth`, d = v_image . row + v_alpha, is the loss's gradient with respect to its blending
// weight w. The sum of w d over a pixel's fragments can be computed from the forward image. Subtracting each
// fragment's w d in turn leaves `behind`, the sum over the fragments behind it. Then
//   v_log_alpha = w d - behind * alpha / (1 - alpha).
#include "front_to_back.h"
#include "gradient_sums.h"

namespace ls {
namespace {

// kChannels is the channel count if that is small enough for the sums to stay in registers, or else 0.
template <int kChannels, bool kAbsolute>
class Worker {
 public:
  Worker(const Screen& screen, const Canvas& canvas, const CanvasGradient& gradient, GradientSums& sums)
      : screen_(screen),
        canvas_(canvas),
        gradient_(gradient),
        sums_(sums),
        v_image_(kBlocks * canvas.channels),
        wide_sums_(canvas.channels) {}

  void operator()(const Tile& tile, Slabs& slabs) {
    const long channels = kChannels ? kChannels : canvas_.channels;
    PerPixel<Floats> v_alphas[kBlocks] = {}, behind[kBlocks] = {};
    std::fill(v_image_.begin(), v_image_.end(), PerPixel<Floats>{});
    for_blocks(tile.blocks_in_image(), [&](int block) {
      tile.for_pixels(block, [&](int local, long pixel) {
        float sum = gradient_.alphas[pixel] * canvas_.alphas[pixel];
        for (long c = 0; c < channels; ++c) {
          const float v = gradient_.image[pixel * channels + c];
          v_image_[block * channels + c].set(local, v);
          sum += v * canvas_.image[pixel * channels + c];
        }
        v_alphas[block].set(local, gradient_.alphas[pixel]);
        behind[block].set(local, sum);
      });
    });

    TileGradients gradients;
    FrontToBack walk(tile);
    walk.run(screen_, slabs, [&](unsigned id, const TileFootprint& footprint, Blocks blocks) {
      const float* const row = canvas_.rows + id * channels;
      const Footprint g = screen_.footprints[id];
      Floats narrow_sums[kChannels + 1];
      Floats* const v_row = kChannels ? narrow_sums : wide_sums_.data();
      for (long c = 0; c < channels; ++c) v_row[c] = Floats{};
      Moments<Floats> moments = {};
      for_blocks(blocks, [&](int block) {
        const PerPixel<Floats> alphas = walk.alphas(block), weights = walk.absorb(block);
        PerPixel<Floats> worth = v_alphas[block];
        const PerPixel<Floats>* const v_image = &v_image_[block * channels];
        for (long c = 0; c < channels; ++c) {
          Floats sum = v_row[c];
          LS_UNROLL for (int v = 0; v < kBlockVectors; ++v) {
            worth.vectors[v] += row[c] * v_image[c].vectors[v];
            sum += weights.vectors[v] * v_image[c].vectors[v];
          }
          v_row[c] = sum;
        }
        LS_UNROLL for (int v = 0; v < kBlockVectors; ++v) {
          const Floats alpha = alphas.vectors[v], own = weights.vectors[v] * worth.vectors[v];
          const Floats rest = behind[block].vectors[v] -= own;
          const Mask counts = (weights.vectors[v] > 0.0f) & (alpha < kNearlyMaxAlpha);
          const Floats v_log_alpha =
              select(counts, own - rest * (alpha * reciprocal(1.0f - alpha)), Floats{});
          moments.add(v_log_alpha, footprint.dx(block), footprint.dy(block, v));
          if (kAbsolute) moments.add_absolute(v_log_alpha, footprint.dx(block), footprint.dy(block, v), g);
        }
      });
      const int line = gradients.add_line(id, channels);
      gradients.add(line, moments);
      for (long c = 0; c < channels; ++c) gradients.rows[line * channels + c] = total(v_row[c]);
    });
    sums_.submit(tile, std::move(gradients));
  }

 private:
  const Screen screen_;
  const Canvas canvas_;
  const CanvasGradient gradient_;
  GradientSums& sums_;
  std::vector<PerPixel<Floats>> v_image_;  // [block,channel]
  std::vector<Floats> wide_sums_;
};

}  // namespace

void blend_sorted_backward(const Screen& screen, const Canvas& canvas, const CanvasGradient& gradient,
                           bool absolute, int threads) {
  GradientSums sums(screen, canvas.channels, gradient);
  for_tiles(screen, threads, [&]() -> TileWorker {
    if (canvas.channels != 3) return Worker<0, true>(screen, canvas, gradient, sums);
    if (absolute) return Worker<3, true>(screen, canvas, gradient, sums);
    return Worker<3, false>(screen, canvas, gradient, sums);
  });
}

}  // namespace ls
