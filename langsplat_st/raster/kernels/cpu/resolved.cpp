// Resolved blending, and its gradient. A job is a band of rows of blocks.
#include <memory>
#include <unordered_map>

#include "laps.h"
#include "parallel.h"
#include "resolver.h"

#include "../gradients.h"

namespace ls {
namespace {

constexpr int kBand = 4;
constexpr int kStrip =
    16;  // blocks across: a band is done in strips, so that its Gaussians' rows stay in the cache

int bands_of(const Screen& screen) { return (resolved_blocks(screen.height) + kBand - 1) / kBand; }

// Calls use(band, resolver) for each block.
template <class Use>
void for_resolved(const Screen& screen, const int* winners, int spp, int threads, const Use& use) {
  const int columns = resolved_blocks(screen.width), rows = resolved_blocks(screen.height);
  share_jobs(bands_of(screen), threads, [&] {
    return [&, resolver = std::make_shared<Resolver>(screen, winners, spp)](int band) {
      for (int left = 0; left < columns; left += kStrip) {
        for (int row = band * kBand; row < std::min(rows, (band + 1) * kBand); ++row) {
          for (int column = left; column < std::min(columns, left + kStrip); ++column) {
            resolver->run(column, row);
            use(band, *resolver);
          }
        }
      }
    };
  });
}

LS_INLINE const float* lanes(const Block& block) { return reinterpret_cast<const float*>(&block); }

// kCount channels from `first`, with a lane for each pixel.
template <int kCount>
LS_INLINE void blend_narrow(const Resolver& r, const Canvas& canvas, long first) {
  Block sums[kCount] = {};
  for (int k = 0; k < r.count; ++k) {
    const float* const row = canvas.rows + r.ids[k] * canvas.channels + first;
    LS_UNROLL for (int c = 0; c < kCount; ++c) LS_EACH_VECTOR sums[c].vectors[v] +=
        r.weights[k].vectors[v] * row[c];
  }
  Block values[kCount];
  LS_UNROLL for (int c = 0; c < kCount; ++c) LS_EACH_VECTOR values[c].vectors[v] =
      sums[c].vectors[v] * r.scale.vectors[v];
  for (int p = 0; p < kBlockPixels; ++p) {
    if (r.pixels[p] < 0) continue;
    float* const out = canvas.image + r.pixels[p] * canvas.channels + first;
    LS_UNROLL for (int c = 0; c < kCount; ++c) out[c] = lanes(values[c])[p];
  }
}

// A wide block is a product of matrices, which is done four pixels at a time with a lane for each channel.
constexpr int kAcross = kLanes == 4 ? 4 : 2, kStep = kAcross * kLanes;
typedef float Quad __attribute__((vector_size(16)));

struct Term {
  Quad weights[4];
  const float* row;
};

// kStep channels from `c`, at the four pixels of a quad. `outs` are null beyond the image.
LS_INLINE void blend_quad(const Term* term, const Term* end, int quad, long c, float* const* outs) {
  Floats sums[4][kAcross] = {};
  for (; term != end; ++term) {
    Quad weights = term->weights[quad];
#ifdef __aarch64__
    asm("" : "+w"(weights));  // or else GCC loads each lane by itself
#endif
    LS_UNROLL for (int i = 0; i < kAcross; ++i) {
      const Floats values = load(term->row + c + i * kLanes);
      LS_UNROLL for (int p = 0; p < 4; ++p) sums[p][i] += values * weights[p];
    }
  }
  LS_UNROLL for (int p = 0; p < 4; ++p) {
    if (float* const out = outs[p])
      LS_UNROLL for (int i = 0; i < kAcross; ++i) store(out + c + i * kLanes, sums[p][i]);
  }
}

// Returns the number of channels done. The quads take turns, and so find each other's rows in the cache.
LS_INLINE long blend_wide(const Resolver& r, const Canvas& canvas) {
  const long end = canvas.channels / kStep * kStep;
  Term terms[kMostCandidates];
  for (int k = 0; k < r.count; ++k) {
    Block weights;
    LS_EACH_VECTOR weights.vectors[v] = r.weights[k].vectors[v] * r.scale.vectors[v];
    std::memcpy(terms[k].weights, &weights, sizeof weights);
    terms[k].row = canvas.rows + r.ids[k] * canvas.channels;
  }
  float* outs[kBlockPixels];
  for (int p = 0; p < kBlockPixels; ++p)
    outs[p] = r.pixels[p] < 0 ? nullptr : canvas.image + r.pixels[p] * canvas.channels;
  for (long c = 0; c < end; c += kStep) {
    for (int k = 0; k < r.count; ++k) __builtin_prefetch(terms[k].row + c + 2 * kStep);
    for (int quad = 0; quad < 4; ++quad) blend_quad(terms, terms + r.count, quad, c, outs + 4 * quad);
  }
  return end;
}

// The gradients that one band gives. Bands are added up in order, so the number of threads changes nothing.
struct BandSums {
  std::unordered_map<int, int> places;
  std::vector<Moments<float>> moments;
  std::vector<float> rows;

  int place_of(int id, long channels) {
    const auto [found, is_new] = places.try_emplace(id, int(moments.size()));
    if (is_new) moments.push_back({}), rows.resize(rows.size() + channels);
    return found->second;
  }
};

}  // namespace

void blend_resolved(const Screen& screen, const int* winners, int spp, const Canvas& canvas, int threads) {
  const Lap lap(gathering_seconds);
  for_resolved(screen, winners, spp, threads, [canvas](int, const Resolver& r) {
    long c = canvas.channels >= kStep ? blend_wide(r, canvas) : 0;
    for (; c + 4 <= canvas.channels; c += 4) blend_narrow<4>(r, canvas, c);
    if (c + 3 == canvas.channels) blend_narrow<3>(r, canvas, c), c += 3;
    for (; c < canvas.channels; ++c) blend_narrow<1>(r, canvas, c);
    Block alphas;
    LS_EACH_VECTOR alphas.vectors[v] = lesser(r.covered.vectors[v] * r.scale.vectors[v], broadcast(1.0f));
    for (int p = 0; p < kBlockPixels; ++p) {
      if (r.pixels[p] >= 0) canvas.alphas[r.pixels[p]] = lanes(alphas)[p];
    }
  });
}

void blend_resolved_backward(const Screen& screen, const int* winners, int spp, const Canvas& canvas,
                             const CanvasGradient& gradient, int threads) {
  const long channels = canvas.channels;
  std::vector<BandSums> bands(bands_of(screen));
  for_resolved(screen, winners, spp, threads, [&](int band, const Resolver& r) {
    static thread_local std::vector<Block> v_image, worths(kMostCandidates);
    const auto read = [&](const float* image, long stride) {
      Block block;
      for (int p = 0; p < kBlockPixels; ++p)
        block.set(p, r.pixels[p] < 0 ? 0.0f : image[r.pixels[p] * stride] * lanes(r.scale)[p]);
      return block;
    };
    v_image.resize(channels);
    for (long c = 0; c < channels; ++c) v_image[c] = read(gradient.image + c, channels);
    const Block v_alphas = read(gradient.alphas, 1);

    BandSums& sums = bands[band];
    int places[kMostCandidates];
    Block mean = {}, behind = {};
    for (int k = 0; k < r.count; ++k) {
      places[k] = sums.place_of(r.ids[k], channels);
      const float* const row = canvas.rows + r.ids[k] * channels;
      float* const v_row = sums.rows.data() + places[k] * channels;
      Block worth = v_alphas;
      for (long c = 0; c < channels; ++c) {
        Floats sum = {};
        LS_EACH_VECTOR worth.vectors[v] += v_image[c].vectors[v] * row[c],
            sum += v_image[c].vectors[v] * r.weights[k].vectors[v];
        v_row[c] += total(sum);
      }
      worths[k] = worth;
      LS_EACH_VECTOR mean.vectors[v] += worth.vectors[v] * r.weights[k].vectors[v] * r.scale.vectors[v];
    }
    // Where weights are normalised, what one gains the others lose.
    for (int k = 0; k < r.count && !r.has_background; ++k)
      LS_EACH_VECTOR worths[k].vectors[v] -= mean.vectors[v];

    for (int k = r.count - 1; k >= 0; --k) {
      if (screen.order == kPlane) {
        behind = {};
        for (int j = 0; j < r.count; ++j) LS_EACH_VECTOR {
            behind.vectors[v] +=
                Floats(Ints(r.weights[j].vectors[v] * worths[j].vectors[v]) & r.is_nearer(k, j, v));
          }
      }
      const Footprint& g = screen.footprints[r.ids[k]];
      Moments<Floats> own = {};
      LS_EACH_VECTOR {
        const Floats weight = r.weights[k].vectors[v], worth = worths[k].vectors[v];
        const Floats v_log_alpha = resolved_gradient(r.raised(k, v), weight, worth, behind.vectors[v]);
        const Floats dx = r.xs.vectors[v] - g.x, dy = r.ys.vectors[v] - g.y;
        own.add(v_log_alpha, dx, dy), own.add_absolute(v_log_alpha, dx, dy, g);
        behind.vectors[v] += weight * worth;
      }
      Moments<float>& m = sums.moments[places[k]];
      m.one += total(own.one), m.x += total(own.x), m.y += total(own.y);
      m.xx += total(own.xx), m.xy += total(own.xy), m.yy += total(own.yy);
      m.absolute_x += total(own.absolute_x), m.absolute_y += total(own.absolute_y);
    }
  });
  for (const BandSums& sums : bands) {
    for (const auto& [id, place] : sums.places) {
      const Footprint part = footprint_gradient(screen.footprints[id], sums.moments[place]);
      for (int i = 0; i < 8; ++i)
        reinterpret_cast<float*>(gradient.footprints + id)[i] += reinterpret_cast<const float*>(&part)[i];
      for (long c = 0; c < channels; ++c) gradient.rows[id * channels + c] += sums.rows[place * channels + c];
    }
  }
}

}  // namespace ls
