// Exact blending in plane mode: all the fragments of each pixel are collected and sorted. This is a slow
// reference.
#include "tile_footprint.h"
#include "tiles.h"

namespace ls {
namespace {

struct Fragment {
  float depth, alpha;
  unsigned id;
};

struct PlanarGaussian {
  TileFootprint footprint;
  Plane plane;
  Blocks blocks;
  unsigned id;
};

void blend_pixel(std::vector<Fragment>& fragments, const Canvas& canvas, long pixel) {
  // A heap is cheaper than a full sort, since the pixel is usually opaque after the first few fragments.
  const auto behind = [](const Fragment& a, const Fragment& b) {
    return a.depth != b.depth ? a.depth > b.depth : a.id > b.id;
  };
  std::make_heap(fragments.begin(), fragments.end(), behind);
  float *const out = canvas.image + pixel * canvas.channels, light = 1.0f;
  std::fill_n(out, canvas.channels, 0.0f);
  for (; !fragments.empty() && light >= kOpaque; fragments.pop_back()) {
    std::pop_heap(fragments.begin(), fragments.end(), behind);
    const float weight = light * fragments.back().alpha, *const row = canvas.rows +
                                                                      fragments.back().id * canvas.channels;
    for (long c = 0; c < canvas.channels; ++c) out[c] += weight * row[c];
    light -= weight;
  }
  canvas.alphas[pixel] = 1.0f - light;
}

void blend_tile(const Screen& screen, const Canvas& canvas, const Tile& tile, const Slabs& slabs) {
  std::vector<PlanarGaussian> gaussians;
  for (long i = 0; !slabs.ends.empty() && i < slabs.ends.back(); ++i) {
    const Candidate& c = slabs.candidates[i];
    const TileFootprint footprint(screen.footprints[c.id], tile);
    gaussians.push_back(
        {footprint, Plane(screen.shapes[c.id], c.depth), footprint.coverage() & c.box, screen.id_of(c.id)});
  }
  std::vector<Fragment> fragments[kBlockPixels];
  for_blocks(tile.blocks_in_image(), [&](int block) {
    for (auto& list : fragments) list.clear();
    for (const PlanarGaussian& gaussian : gaussians) {
      if (!(gaussian.blocks >> block & 1)) continue;
      const PerPixel<Floats> alphas = gaussian.footprint.alphas(block);
      PerPixel<Floats> depths;
      for (int v = 0; v < kBlockVectors; ++v)
        depths.vectors[v] =
            gaussian.plane.depth_at(gaussian.footprint.dx(block), gaussian.footprint.dy(block, v));
      for (int p = 0; p < kBlockPixels; ++p) {
        if (alphas.at(p) > 0.0f) fragments[p].push_back({depths.at(p), alphas.at(p), gaussian.id});
      }
    }
    tile.for_pixels(block, [&](int local, long pixel) { blend_pixel(fragments[local], canvas, pixel); });
  });
}

}  // namespace

void blend_pixel_sorted(const Screen& screen, const Canvas& canvas, int threads) {
  for_tiles(screen, threads, [&]() -> TileWorker {
    return [&](const Tile& tile, Slabs& slabs) { blend_tile(screen, canvas, tile, slabs); };
  });
}

}  // namespace ls
