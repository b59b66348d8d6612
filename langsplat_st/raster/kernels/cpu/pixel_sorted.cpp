// Exact blending in plane mode: every fragment of a pixel is collected and sorted. A reference, and slow.
#include "tile_footprint.h"
#include "tiles.h"

namespace ls {
namespace {

struct Fragment {
  float depth, alpha;
  unsigned id;
};

struct Sheet {
  TileFootprint footprint;
  Plane plane;
  Blocks blocks;
  unsigned id;
};

void blend_pixel(std::vector<Fragment>& fragments, const Canvas& canvas, long pixel) {
  // A heap, since only the first few are ever taken.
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
  std::vector<Sheet> sheets;
  for (long i = 0; !slabs.ends.empty() && i < slabs.ends.back(); ++i) {
    const Candidate& c = slabs.candidates[i];
    const TileFootprint footprint(screen.footprints[c.id], tile);
    sheets.push_back({footprint, Plane(screen.shapes[c.id], c.depth), footprint.coverage() & c.box, c.id});
  }
  std::vector<Fragment> fragments[kBlockPixels];
  for_blocks(tile.blocks_in_image(), [&](int block) {
    for (auto& list : fragments) list.clear();
    for (const Sheet& sheet : sheets) {
      if (!(sheet.blocks >> block & 1)) continue;
      const PerPixel<Floats> alphas = sheet.footprint.alphas(block);
      PerPixel<Floats> depths;
      for (int v = 0; v < kBlockVectors; ++v)
        depths.vectors[v] = sheet.plane.depth_at(sheet.footprint.dx(block), sheet.footprint.dy(block, v));
      for (int p = 0; p < kBlockPixels; ++p) {
        if (alphas.at(p) > 0.0f) fragments[p].push_back({depths.at(p), alphas.at(p), sheet.id});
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
