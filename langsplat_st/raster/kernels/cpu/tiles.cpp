#include "tiles.h"

#include <optional>
#include <utility>

#include "extents.h"
#include "laps.h"
#include "parallel.h"
#include "scratch.h"

namespace ls {
namespace {

constexpr int kSlabBits = 9;
// A scene of huge Gaussians has (Gaussians x tiles) candidates. Beyond this many (256 MB), the image is
// processed a few rows of tiles at a time.
constexpr long kCandidateBudget = 1L << 24;

void group_by_depth(const Candidate* begin, const Candidate* end, Slabs& slabs) {
  slabs.ends.clear();
  if (begin == end) return;
  unsigned nearest = ~0u, farthest = 0;
  for (const Candidate* c = begin; c != end; ++c) {
    nearest = std::min(nearest, depth_bits(*c));
    farthest = std::max(farthest, depth_bits(*c));
  }
  const int shift = std::max(0, 32 - __builtin_clz((farthest - nearest) | 1) - kSlabBits);
  long cursors[1 << kSlabBits] = {}, total = 0;
  for (const Candidate* c = begin; c != end; ++c) ++cursors[(depth_bits(*c) - nearest) >> shift];
  for (long& cursor : cursors) {
    const long size = cursor;
    cursor = total;
    total += size;
    if (size > 0) slabs.ends.push_back(total);
  }
  if (long(slabs.candidates.size()) < total) slabs.candidates.resize(total);
  for (const Candidate* c = begin; c != end; ++c)
    slabs.candidates[cursors[(depth_bits(*c) - nearest) >> shift]++] = *c;
}

// Writes to `out` the extents of the visible Gaussians in [begin, end), and returns the end of the output.
Extent* find_extents(const Screen screen, long begin, long end, Extent* out) {
  constexpr long kAtOnce = 256;
  const Wave wave = screen.wave ? *screen.wave : Wave{};
  for (; begin < end; begin += kAtOnce) {
    unsigned ids[kAtOnce];  // compacted without a branch, since visibility is unpredictable
    int count = 0;
    for (long id = begin; id < std::min(begin + kAtOnce, end); ++id) {
      ids[count] = unsigned(id);
      const float* const depth = &screen.footprints[id].depth;
      count +=
          (screen.radii[2 * id] > 0) & (!wave.open || ((*depth >= wave.nearest) & (*depth < wave.limit)));
    }
    for (int i = 0; i < count; ++i) {
      const Footprint& g = screen.footprints[ids[i]];
      const int rx = screen.radii[2L * ids[i]], ry = screen.radii[2L * ids[i] + 1];
      out->depth = g.depth, out->id = ids[i];
      const Floats edges = Floats{g.x, g.x, g.y, g.y} + to_floats(Ints{-rx, rx, -ry, ry});
      const bool has_pixels = out->set_box(edges, screen.width, screen.height);
      out += has_pixels && (!wave.open || out->touches(wave.open, tiles_along(screen.width)));
    }
  }
  return out;
}

// Counts the extents that touch each tile. Each extent marks its four corners in a difference array, and a 2D
// prefix sum gives the counts.
void count_by_tile(const Extent* begin, const Extent* end, int columns, int rows, long* sizes) {
  std::vector<int> marks((columns + 1) * (rows + 1));
  for (const Extent* e = begin; e != end; ++e) {
    int* const above = &marks[e->top / kBlocksAcross * (columns + 1)];
    int* const below = &marks[(e->bottom / kBlocksAcross + 1) * (columns + 1)];
    const int left = e->left / kBlocksAcross, right = e->right / kBlocksAcross + 1;
    ++above[left], --above[right], --below[left], ++below[right];
  }
  for (int row = 0; row < rows; ++row) {
    for (int column = 0, sum = 0; column < columns; ++column, ++sizes) {
      sum += marks[row * (columns + 1) + column];
      *sizes = sum + (row > 0 ? sizes[-columns] : 0);
    }
  }
}

// Calls visit(tile, candidate) for an extent's tiles in rows [first_row, end_row).
template <class Visit>
LS_INLINE void for_overlaps(const Extent e, int columns, int first_row, int end_row, const Visit& visit) {
  const int last_row = std::min(e.bottom / kBlocksAcross, end_row - 1);
  const int first_column = e.left / kBlocksAcross, last_column = e.right / kBlocksAcross;
  int row = std::max(e.top / kBlocksAcross, first_row), column = first_column;
  while (row <= last_row) {  // one loop instead of two nested loops, so only one exit is mispredicted
    visit(row * columns + column, Candidate{e.depth, e.id, e.blocks_in(row, column)});
    const int wraps = column == last_column;
    row += wraps;
    column += 1 - wraps * (last_column + 1 - first_column);
  }
}

}  // namespace

void for_tiles(const Screen& screen, int threads, const std::function<TileWorker()>& make_worker) {
  const int columns = tiles_along(screen.width), rows = tiles_along(screen.height);
  const long tiles = long(columns) * rows;

  std::optional<Lap> lap(std::in_place, binning_seconds);
  // Each run of Gaussians has its own part of each tile's list, so lists are in order of id without locks.
  const int runs = std::min(8 * threads, 64);
  const long run_length = std::max((screen.count + runs - 1) / runs, 4096L);
  std::vector<long> cursors(runs * tiles), starts(tiles + 1);
  const auto extents = scratch<Extent>(screen.count);
  std::vector<const Extent*> extent_ends(runs);
  for_runs(screen.count, run_length, threads, [&](int run, long begin, long end) {
    extent_ends[run] = find_extents(screen, begin, end, &extents[begin]);
    count_by_tile(&extents[begin], extent_ends[run], columns, rows, &cursors[run * tiles]);
  });
  for (long tile = 0, total = 0; tile < tiles; starts[++tile] = total) {
    for (int run = 0; run < runs; ++run) total += std::exchange(cursors[run * tiles + tile], total);
  }

  for (int first_row = 0, end_row; first_row < rows; first_row = end_row) {
    const long skipped = starts[first_row * columns];
    end_row = first_row + 1;
    while (end_row < rows && starts[(end_row + 1) * columns] - skipped <= kCandidateBudget) ++end_row;
    const auto lists = scratch<Candidate>(starts[end_row * columns] - skipped);
    for_runs(screen.count, run_length, threads, [&](int run, long begin, long) {
      long* const next = &cursors[run * tiles];
      for (const Extent *e = &extents[begin], *const end = extent_ends[run]; e != end; ++e) {
        for_overlaps(*e, columns, first_row, end_row, [&](int tile, const Candidate& candidate) {
          lists[next[tile]++ - skipped] = candidate;
        });
      }
    });
    lap.reset();
    share_jobs((end_row - first_row) * columns, threads, [&] {
      return [&, worker = make_worker(), slabs = Slabs()](int job) mutable {
        const int tile = first_row * columns + job;
        group_by_depth(lists.get() + (starts[tile] - skipped), lists.get() + (starts[tile + 1] - skipped),
                       slabs);
        worker({tile % columns * kTileSide, tile / columns * kTileSide, screen.width, screen.height}, slabs);
      };
    });
    lap.emplace(binning_seconds);
  }
}

}  // namespace ls
