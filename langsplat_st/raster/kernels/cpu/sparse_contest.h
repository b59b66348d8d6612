// Finds each sample's winner in centre mode. It gives what NearestAccepted<1> does, with far less work.
//
// A Gaussian is accepted at only a few of the pixels that it covers. So the sieve lists those where it may
// be, and only they get an exact alpha and a depth test.
#pragma once
#include "sieve.h"
#include "tiles.h"

namespace ls {

class SparseContest {
 public:
  // As NearestAccepted::run. In a wave, `earlier` is the samples' winners so far, [samples,H,W], and only the
  // open blocks are drawn. Returns the blocks that a farther Gaussian could still change.
  Blocks run(const Screen& screen, const Tile& tile, const Slabs& slabs, int samples, Salt salt,
             const int* earlier) {
    const Blocks open = clear(screen, tile, samples, salt, earlier);
    if (samples == 1) return run<1>(screen, tile, slabs, salt, open);
    if (samples == 2) return run<2>(screen, tile, slabs, salt, open);
    return run<kGroup>(screen, tile, slabs, salt, open);
  }

  LS_INLINE PerPixel<Ints> winners(int sample, int block) const {
    int ids[kBlockPixels];
    for (int p = 0; p < kBlockPixels; ++p) ids[p] = int(nearest_[first_slot(sample, block) + p]);
    PerPixel<Ints> result;
    std::memcpy(&result, ids, sizeof ids);
    return result;
  }

 private:
  static constexpr int kBatch = 16, kPixels = kBlocks * kBlockPixels;

  // A depth's bits, and then an id. The least is the nearest, and the lower id wins a tie.
  using Rank = std::uint64_t;

  struct Item {
    TileFootprint footprint;
    Blocks blocks;
    Rank rank;
    unsigned key;
    int first, last;  // its part of `listed_`
  };

  Blocks clear(const Screen& screen, const Tile tile, int samples, Salt salt, const int* earlier) {
    Blocks open = 0;
    for_blocks(tile.blocks_in_image() & (earlier ? screen.wave->open[tile.index()] : ~Blocks{0}),
               [&](int block) {
                 Mask in_image[kBlockVectors];
                 LS_UNROLL for (int v = 0; v < kBlockVectors; ++v) {
                   const Uints keys = pixel_key(salt, Uints(tile.xs(block)), Uints(tile.ys(block, v)));
                   std::memcpy(keys_ + block * kBlockPixels + v * kLanes, &keys, sizeof keys);
                   in_image[v] = tile.in_image(block, v);
                 }
                 Bytes any_waits = {};
                 for (int s = 0; s < (samples == 3 ? kGroup : samples); ++s) {
                   Rank* const ranks = nearest_ + first_slot(s, block);
                   Bytes waits = s < samples ? bytes_of(in_image) : Bytes{};
                   if (earlier && s < samples) {
                     PerPixel<Ints> ids = {};
                     tile.read(block, earlier + long(s) * tile.width * tile.height, ids);
                     for (int p = 0; p < kBlockPixels; ++p)
                       ranks[p] = Rank(long(ids.at(p)));  // a depth of zero, unless -1
                     for (Ints& some : ids.vectors) some = some < 0;
                     waits &= bytes_of(ids.vectors);
                   } else {
                     std::fill_n(ranks, kBlockPixels, ~Rank{0});
                   }
                   std::memcpy(is_waiting_ + first_slot(s, block), &waits, sizeof waits);
                   any_waits |= waits;
                 }
                 unfinished_[block] = nibbles_of(any_waits) & kEachPixel;
                 open |= Blocks(unfinished_[block] != 0) << block;
               });
    return open;
  }

  // Each step finishes a whole batch before the next step begins, so that no branch has to wait for the
  // result of a long calculation.
  template <int kSamples>
  Blocks run(const Screen& screen, const Tile tile, const Slabs& slabs, const Salt salt, Blocks open) {
    long i = 0;
    for (const long end : slabs.ends) {
      if (!open) break;
      Blocks touched = 0;
      while (i < end) {
        long near[kBatch];
        int count = 0;
        for (; i < end && count < kBatch; ++i) {
          slabs.look_ahead(i, open, screen);
          near[count] = i;
          count += (slabs.candidates[i].box & open) != 0;
        }
        Item batch[kBatch], *last = batch + count;
        TileFootprint::Ellipse ellipses[kBatch];
        for (int k = 0; k < count; ++k) {
          const Candidate& candidate = slabs.candidates[near[k]];
          const unsigned id = screen.id_of(candidate.id);
          batch[k] = {TileFootprint(screen.footprints[candidate.id], tile),
                      candidate.box & open,
                      Rank(depth_bits(candidate)) << 32 | id,
                      gaussian_key(salt, id),
                      0,
                      0};
          ellipses[k] = batch[k].footprint.ellipse();
        }
        for (int k = 0; k < count; ++k) batch[k].blocks &= batch[k].footprint.coverage(ellipses[k]);
        Item* kept = batch;
        int listed = 0;
        for (const Item* item = batch; item != last; ++item) {
          const int first = listed;
          listed = list_pixels<kSamples>(*item, first, touched);
          *kept = *item, kept->first = first, kept->last = listed;
          kept += listed > first;
        }
        Fragments* strong = strong_;
        for (const Item* item = batch; item != kept; ++item) strong = accept<kSamples>(*item, strong);
        for (const Item* item = batch; item != kept; ++item)
          enter(slots_ + item->first, slots_ + item->last, item->rank);
        for (const Fragments* some = strong_; some != strong; ++some) enter_other_samples<kSamples>(*some);
      }
      // A pixel is finished only at the end of the slab: that is unsorted, so a nearer Gaussian may follow.
      for_blocks(touched, [&](int block) {
        unfinished_[block] = waiting<kSamples>(block);
        open &= ~(Blocks(unfinished_[block] == 0) << block);
      });
    }
    return open;
  }

  // Appends the unfinished pixels that pass the sieve to `listed_`, and returns its new length.
  template <int kSamples>
  LS_INLINE int list_pixels(const Item& item, int length, Blocks& touched) {
    if (!item.blocks) return length;
    Nibbles pixels[kBlocks + 1];
    int blocks[kBlocks + 1], count = 0;
    const auto note = [&](int block, Nibbles passed) {
      pixels[count] = passed & unfinished_[block], blocks[count] = block;
      count += (passed & unfinished_[block]) != 0;
    };
    if (Sieve<kSamples>::suits(item.footprint)) {
      const Sieve<kSamples> sieve(item.footprint, item.key);
      for_blocks(item.blocks, [&](int block) {
        PerPixel<Uints> keys;
        std::memcpy(&keys, keys_ + block * kBlockPixels, sizeof keys);
        note(block, sieve.pixels(block, keys));
      });
    } else {
      for_blocks(item.blocks, [&](int block) { note(block, kEachPixel); });
    }
    // A block has few pixels, and how many is unpredictable. So write a fixed number, and then count them.
    constexpr int kAtOnce = kSamples == 1 ? 4 : 8;
    for (int k = 0; k < count; ++k) {
      Nibbles left = pixels[k];
      const int base = blocks[k] * kBlockPixels;
      touched |= Blocks{1} << blocks[k];
      do {
        LS_UNROLL for (int n = 0; n < kAtOnce; ++n) {
          listed_[length] = base + (__builtin_ctzll(left | Nibbles{1} << 63) >> 2);
          length += left != 0;
          left &= left - 1;
        }
      } while (left);
    }
    return length;
  }

  // Some listed pixels, and their fragments.
  struct Fragments {
    Ints pixels, threshold;
    Uints drawn;
    Rank rank;

    // Writes the slot of each pixel's sample of this turn, or a spare slot if that does not accept the
    // fragment.
    LS_INLINE void write_slots(Uints turn, int* out) const {
      const Mask accepted = magnitude(Ints(drawn + turn)) < threshold;
      const Ints slots = pixels + select(accepted, Ints(turn >> 30) * kPixels, Ints{} + kGroup * kPixels);
      std::memcpy(out, &slots, sizeof slots);
    }
  };

  // A pixel's samples share one draw, which each turns by a multiple of this.
  template <int kSamples>
  static constexpr unsigned kTurn = unsigned((1ull << 32) / kSamples);

  template <int kSamples>
  static LS_INLINE Uints turn_closest_to_zero(Uints drawn) {
    return (kTurn<kSamples> / 2 - drawn) & -kTurn<kSamples>;
  }

  // Fills the item's part of `slots_`, and may write past it, so items must come in order. Only one sample of
  // a pixel can accept a faint fragment. Fragments that others may accept too are appended to `strong`, whose
  // new end is returned.
  template <int kSamples>
  LS_INLINE Fragments* accept(const Item& item, Fragments* strong) {
    const TileFootprint t = item.footprint;
    const unsigned key = item.key;
    const Rank rank = item.rank;
    for (int i = item.first, last = item.last; i < last; i += kLanes) {
      Ints pixels;
      Uints keys;
      std::memcpy(&pixels, listed_ + i, sizeof pixels);
      for (int lane = 0; lane < kLanes; ++lane) keys[lane] = keys_[listed_[i + lane]];
      const Floats x = to_floats((pixels >> 2 & 28) | (pixels & 3)),
                   y = to_floats((pixels >> 5 & 28) | (pixels >> 2 & 3));
      const Floats across = t.s + t.s_x * x + t.s_y * y, down = t.r + t.r_y * y;
      Fragments some = {pixels, threshold_of(alpha_of(t.peak - down * down - across * across)),
                        draw(keys, key), rank};
      some.write_slots(turn_closest_to_zero<kSamples>(some.drawn), slots_ + i);
      if (kSamples == 1) continue;
      some.threshold &= lane_index() < last - i;
      *strong = some;
      strong += any(some.threshold > int(kTurn<kSamples> / 2));
    }
    return strong;
  }

  template <int kSamples>
  LS_INLINE void enter_other_samples(const Fragments& some) {
    int slots[kGroup * kLanes];
    LS_UNROLL for (unsigned s = 1; s < kSamples; ++s) {
      some.write_slots(turn_closest_to_zero<kSamples>(some.drawn) + s * kTurn<kSamples>, slots + s * kLanes);
    }
    enter(slots + kLanes, slots + kSamples * kLanes, some.rank);
  }

  LS_INLINE void enter(const int* begin, const int* end, const Rank rank) {
    for (; begin != end; ++begin) {
      const int slot = *begin;
      nearest_[slot] = std::min(nearest_[slot], rank), is_waiting_[slot] = 0;
    }
  }

  // A bit for each pixel of a block that has a sample with no winner.
  template <int kSamples>
  LS_INLINE Nibbles waiting(int block) const {
    Bytes bytes = {};
    for (int s = 0; s < kSamples; ++s) {
      Bytes some;
      std::memcpy(&some, is_waiting_ + first_slot(s, block), sizeof some);
      bytes |= some;
    }
    return nibbles_of(bytes) & kEachPixel;
  }

  // Samples are stored in the order of their turns: see distance_of.
  static LS_INLINE int first_slot(int sample, int block) {
    return ((sample & 1) << 1 | sample >> 1) * kPixels + block * kBlockPixels;
  }

  unsigned keys_[kPixels];
  Nibbles unfinished_[kBlocks];  // `waiting`, as it was when this slab began
  // A slot is one sample of one pixel. Fragments that are not accepted go to a spare fifth sample.
  Rank nearest_[(kGroup + 1) * kPixels] = {};
  signed char is_waiting_[(kGroup + 1) * kPixels];  // all ones or all zeros
  int listed_[kBatch * kPixels + kLanes] = {};      // pixels of the tile, numbered block by block
  int slots_[kBatch * kPixels + kLanes];
  Fragments strong_[kBatch * kPixels / kLanes + 1];
};

}  // namespace ls
