// Exact front-to-back blending. One traversal computes the weights; the channel count decides how the
// weighted rows are summed.
#include <array>
#include <memory>

#include "front_to_back.h"

namespace ls {
namespace {

// For up to four channels: a running sum for each channel, with one pixel per lane.
template <int kChannels>
class NarrowSums {
 public:
  using Row = std::array<float, kChannels>;
  explicit NarrowSums(const Canvas& canvas) : canvas_(canvas) {}

  void start() { std::memset(sums_, 0, sizeof sums_); }

  LS_INLINE Row row(unsigned id) const {
    Row values;
    std::copy_n(canvas_.rows + long(id) * kChannels, kChannels, values.data());
    return values;
  }

  LS_INLINE void add(const Tile&, int block, const Row& row, const PerPixel<Floats>& weights) {
    for (int c = 0; c < kChannels; ++c) {
      for (int v = 0; v < kBlockVectors; ++v) sums_[block][c].vectors[v] += row[c] * weights.vectors[v];
    }
  }

  void finish(const Tile& tile, int block) {
    tile.for_pixels(block, [&](int local, long pixel) {
      for (int c = 0; c < kChannels; ++c) canvas_.image[pixel * kChannels + c] = sums_[block][c].at(local);
    });
  }

 private:
  Canvas canvas_;
  PerPixel<Floats> sums_[kBlocks][kChannels];
};

// For any number of channels: each block queues its weights, and then adds weights x rows as a small matrix
// product, with one channel per lane.
class WideSums {
 public:
  using Row = const float*;
  explicit WideSums(const Canvas& canvas) : canvas_(canvas) {}

  void start() {
    for (Queue& queue : queues_) queue.size = 0, queue.started = false;
  }

  LS_INLINE Row row(unsigned id) const { return canvas_.rows + id * canvas_.channels; }

  LS_INLINE void add(const Tile& tile, int block, Row row, const PerPixel<Floats>& weights) {
    Queue& queue = queues_[block];
    queue.rows[queue.size] = row;
    std::memcpy(queue.weights[queue.size], &weights, sizeof weights);
    if (++queue.size == kQueueLength) finish(tile, block);
  }

  void finish(const Tile& tile, int block) {
    Queue& queue = queues_[block];
    float* pixels[kBlockPixels] = {};  // null outside the image
    tile.for_pixels(block,
                    [&](int local, long pixel) { pixels[local] = canvas_.image + pixel * canvas_.channels; });
    for (int row = 0; row < kBlockSide; ++row) {
      int count = 0;
      for (int i = 0; i < queue.size; ++i) {
        const float* const w = queue.weights[i] + row * kBlockSide;
        queue.lit[row][count] = i;
        count += (w[0] + w[1]) + (w[2] + w[3]) > 0.0f;
      }
      queue.lit_counts[row] = count;
    }
    long c = 0;
    for (; c + kStrip * kLanes <= canvas_.channels; c += kStrip * kLanes) multiply<kStrip>(queue, pixels, c);
    for (; c + kLanes <= canvas_.channels; c += kLanes) multiply<1>(queue, pixels, c);
    for (; c < canvas_.channels; ++c) multiply_one_channel(queue, pixels, c);
    queue.size = 0;
    queue.started = true;
  }

 private:
  static constexpr int kQueueLength = 128;
#ifdef __aarch64__
  static constexpr int kStrip = 4;  // vectors of channels for each of four pixels: half the registers
#else
  static constexpr int kStrip = 2;
#endif

  struct Queue {
    float weights[kQueueLength][kBlockPixels];
    Row rows[kQueueLength];
    // For each row of the block's pixels, the queue entries that have a nonzero weight in that row.
    unsigned char lit[kBlockSide][kQueueLength];
    int size, lit_counts[kBlockSide];
    bool started;
  };

  template <int kVectors>
  static void multiply(const Queue& queue, float* const* pixels, long channel) {
    // Copy the strips together first. The rows' stride is often near a power of two, so they would evict each
    // other from the cache.
    Floats strips[kQueueLength][kVectors];
    for (int i = 0; i < queue.size; ++i) {
      __builtin_prefetch(queue.rows[i] + channel + 2 * kVectors * kLanes, 0, 2);
      LS_UNROLL for (int v = 0; v < kVectors; ++v) strips[i][v] = load(queue.rows[i] + channel + v * kLanes);
    }
    for (int first = 0; first < kBlockPixels && pixels[first]; first += kBlockSide) {
      Floats sums[kBlockSide][kVectors] = {};
      for (int k = 0; k < queue.lit_counts[first / kBlockSide]; ++k) {
        const int i = queue.lit[first / kBlockSide][k];
        LS_UNROLL for (int v = 0; v < kVectors; ++v) {
          LS_UNROLL for (int p = 0; p < kBlockSide; ++p) sums[p][v] +=
              queue.weights[i][first + p] * strips[i][v];
        }
      }
      LS_UNROLL for (int p = 0; p < kBlockSide; ++p) {
        if (!pixels[first + p]) continue;
        float* const out = pixels[first + p] + channel;
        __builtin_prefetch(out + 2 * kVectors * kLanes, 1, 2);
        LS_UNROLL for (int v = 0; v < kVectors; ++v) {
          store(out + v * kLanes, queue.started ? load(out + v * kLanes) + sums[p][v] : sums[p][v]);
        }
      }
    }
  }

  static void multiply_one_channel(const Queue& queue, float* const* pixels, long channel) {
    PerPixel<Floats> sums = {};
    for (int i = 0; i < queue.size; ++i) {
      for (int v = 0; v < kBlockVectors; ++v) {
        sums.vectors[v] += queue.rows[i][channel] * load(queue.weights[i] + v * kLanes);
      }
    }
    for (int p = 0; p < kBlockPixels; ++p) {
      if (pixels[p]) pixels[p][channel] = (queue.started ? pixels[p][channel] : 0.0f) + sums.at(p);
    }
  }

  Canvas canvas_;
  Queue queues_[kBlocks];
};

template <class Sums>
void blend_tile(const Screen& screen, const Canvas& canvas, const Tile tile, Slabs& slabs, Sums& sums) {
  sums.start();
  FrontToBack walk(tile);
  walk.run(screen, slabs, [&](unsigned id, const TileFootprint&, Blocks blocks) {
    const typename Sums::Row row = sums.row(screen.id_of(id));
    for_blocks(blocks, [&](int block) { sums.add(tile, block, row, walk.absorb(block)); });
  });
  for_blocks(tile.blocks_in_image(), [&](int block) {
    sums.finish(tile, block);
    tile.for_pixels(block, [&](int local, long pixel) {
      canvas.alphas[pixel] = 1.0f - walk.transmittance(block, local);
    });
  });
}

template <class Sums>
void blend_with(const Screen& screen, const Canvas& canvas, int threads) {
  for_tiles(screen, threads, [&]() -> TileWorker {
    return [&, sums = std::make_shared<Sums>(canvas)](const Tile& tile, Slabs& slabs) {
      blend_tile(screen, canvas, tile, slabs, *sums);
    };
  });
}

}  // namespace

void blend_sorted(const Screen& screen, const Canvas& canvas, int threads) {
  switch (canvas.channels) {
    case 1:
      return blend_with<NarrowSums<1>>(screen, canvas, threads);
    case 2:
      return blend_with<NarrowSums<2>>(screen, canvas, threads);
    case 3:
      return blend_with<NarrowSums<3>>(screen, canvas, threads);
    case 4:
      return blend_with<NarrowSums<4>>(screen, canvas, threads);
    default:
      return blend_with<WideSums>(screen, canvas, threads);
  }
}

}  // namespace ls
