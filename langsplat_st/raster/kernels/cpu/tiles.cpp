#include "tiles.h"

#include <memory>
#include <utility>

#include "parallel.h"

namespace ls {
namespace {

constexpr int kSlabBits = 8;
// A scene of huge Gaussians has (Gaussians x tiles) candidates. Past this many, 256 MB, the rows of tiles are
// taken a few at a time.
constexpr long kCandidateBudget = 1L << 24;

LS_INLINE unsigned depth_bits(const Candidate& candidate) {
  unsigned bits;  // positive floats order as their bits do
  std::memcpy(&bits, &candidate.depth, sizeof bits);
  return bits;
}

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

// Calls visit(tile, candidate) for Gaussians [begin, end) and the tiles in rows [first_row, end_row).
template <class Visit>
LS_INLINE void for_overlaps(const Screen screen, long begin, long end, int first_row, int end_row,
                            const Visit& visit) {
  const int columns = (screen.width + kTileSide - 1) / kTileSide;
  for (long id = begin; id < end; ++id) {
    if (screen.radii[2 * id] <= 0) continue;
    const Footprint& g = screen.footprints[id];
    const Box box = box_of(g, screen.radii + 2 * id, screen.width, screen.height);
    if (box.x0 >= box.x1 || box.y0 >= box.y1) continue;
    const int left = unsigned(box.x0) / kBlockSide, right = unsigned(box.x1 - 1) / kBlockSide;
    const int top = unsigned(box.y0) / kBlockSide, bottom = unsigned(box.y1 - 1) / kBlockSide;
    const int last_row = std::min(bottom / kBlocksAcross, end_row - 1);
    for (int row = std::max(top / kBlocksAcross, first_row); row <= last_row; ++row) {
      const int y = row * kBlocksAcross;
      const Blocks band = block_rows(std::max(top - y, 0), std::min(bottom - y, kBlocksAcross - 1));
      for (int column = left / kBlocksAcross; column <= right / kBlocksAcross; ++column) {
        const int x = column * kBlocksAcross;
        const Blocks strip = block_columns(std::max(left - x, 0), std::min(right - x, kBlocksAcross - 1));
        visit(row * columns + column, Candidate{g.depth, unsigned(id), band & strip});
      }
    }
  }
}

}  // namespace

void for_tiles(const Screen& screen, int threads, const std::function<TileWorker()>& make_worker) {
  const int columns = (screen.width + kTileSide - 1) / kTileSide,
            rows = (screen.height + kTileSide - 1) / kTileSide;
  const long tiles = long(columns) * rows;

  // Each run of Gaussians has its own part of each tile's list, so lists are in order of id without locks.
  const int runs = std::min(8 * threads, 64);
  const long run_length = std::max((screen.count + runs - 1) / runs, 4096L);
  std::vector<long> cursors(runs * tiles), starts(tiles + 1);
  for_runs(screen.count, run_length, threads, [&](int run, long begin, long end) {
    long* sizes = &cursors[run * tiles];
    for_overlaps(screen, begin, end, 0, rows, [&](int tile, const Candidate&) { ++sizes[tile]; });
  });
  for (long tile = 0, total = 0; tile < tiles; starts[++tile] = total) {
    for (int run = 0; run < runs; ++run) total += std::exchange(cursors[run * tiles + tile], total);
  }

  for (int first_row = 0, end_row; first_row < rows; first_row = end_row) {
    const long skipped = starts[first_row * columns];
    end_row = first_row + 1;
    while (end_row < rows && starts[(end_row + 1) * columns] - skipped <= kCandidateBudget) ++end_row;
    const std::unique_ptr<Candidate[]> lists(new Candidate[starts[end_row * columns] - skipped]);
    for_runs(screen.count, run_length, threads, [&](int run, long begin, long end) {
      long* next = &cursors[run * tiles];
      for_overlaps(screen, begin, end, first_row, end_row,
                   [&](int tile, const Candidate& candidate) { lists[next[tile]++ - skipped] = candidate; });
    });
    share_jobs((end_row - first_row) * columns, threads, [&] {
      return [&, worker = make_worker(), slabs = Slabs()](int job) mutable {
        const int tile = first_row * columns + job;
        group_by_depth(lists.get() + (starts[tile] - skipped), lists.get() + (starts[tile + 1] - skipped),
                       slabs);
        worker({tile % columns * kTileSide, tile / columns * kTileSide, screen.width, screen.height}, slabs);
      };
    });
  }
}

}  // namespace ls
