// CUDA's threads on a CPU: barriers, shared memory and warp operations.
//
// Blocks run one at a time, and each of a block's threads is a fibre. A fibre runs until it reaches a barrier
// or a warp operation. The order of blocks, of warps and of lanes is random, and a warp runs as far ahead of
// the others as barriers allow, so code that lacks a barrier gives wrong results here too.
#pragma once
#include <math.h>
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <memory>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#define __device__
#define __global__
#define __forceinline__ inline __attribute__((always_inline))
#define __shared__ static
#define __launch_bounds__(...)

struct {
  unsigned x, y;
} threadIdx, blockIdx;

struct alignas(8) int2 {
  int x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
struct alignas(16) float4 {
  float x, y, z, w;
};

namespace emulator {

constexpr int kLanes = 32, kMostThreads = 256, kStackBytes = 128 << 10;

// Where a fibre has stopped. Lanes that stop at a warp operation give the line that it is on.
enum Stop { kExited = -2, kAtBarrier = -1 };

struct Fibre {
  jmp_buf resume;
  int stop;
  unsigned given;
  std::unique_ptr<char[]> stack;
};

inline Fibre fibres[kMostThreads];
inline jmp_buf scheduler;
inline std::function<void()> kernel;
inline std::mt19937 random;
inline unsigned exchanged[kLanes];  // what the running warp's lanes gave to their last operation
inline bool all_agreed;             // at the last barrier
inline long long exponentials = 0;  // each is one evaluation of an alpha

inline long long bytes_loaded = 0;  // through __ldg, which is how a tile finds its Gaussians

// swapcontext makes a system call, which would take most of the time. So it only starts the fibres.
__attribute__((noinline)) inline void switch_to(jmp_buf to, jmp_buf from) {
  if (!_setjmp(from)) _longjmp(to, 1);
}

inline void stop_at(int stop, unsigned given) {
  Fibre& fibre = fibres[threadIdx.x];
  fibre.stop = stop, fibre.given = given;
  switch_to(scheduler, fibre.resume);
}

inline void start_fibres() {
  for (threadIdx.x = 0; threadIdx.x < kMostThreads; ++threadIdx.x) {
    Fibre& fibre = fibres[threadIdx.x];
    fibre.stack.reset(new char[kStackBytes]);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = fibre.stack.get(), context.uc_stack.ss_size = kStackBytes;
    const auto run_kernels = [] {
      for (;; kernel()) stop_at(kExited, 0);
    };
    makecontext(&context, +run_kernels, 0);
    if (!_setjmp(scheduler)) setcontext(&context);
  }
}

// Runs a warp to its next barrier or to its end. Returns an error, or null.
inline const char* run_warp(int warp) {
  Fibre* const lanes = fibres + warp * kLanes;
  for (const unsigned shuffled = random() % kLanes;;) {
    for (int i = 0; i < kLanes; ++i) {
      threadIdx.x = warp * kLanes + (i ^ shuffled);
      switch_to(lanes[i ^ shuffled].resume, scheduler);
    }
    for (int i = 0; i < kLanes; ++i) {
      if (lanes[i].stop != lanes[0].stop) return "the lanes of a warp stopped at different places";
      exchanged[i] = lanes[i].given;
    }
    if (lanes[0].stop < 0) return nullptr;
  }
}

inline const char* run_block(int threads) {
  std::vector<int> warps(threads / kLanes);
  std::iota(warps.begin(), warps.end(), 0);
  for (;;) {
    std::shuffle(warps.begin(), warps.end(), random);
    for (const int warp : warps) {
      if (const char* error = run_warp(warp)) return error;
    }
    const auto same_stop = [](const Fibre& fibre) { return fibre.stop == fibres[0].stop; };
    if (!std::all_of(fibres, fibres + threads, same_stop)) return "only some of a block reached a barrier";
    if (fibres[0].stop == kExited) return nullptr;
    all_agreed = std::all_of(fibres, fibres + threads, [](const Fibre& fibre) { return fibre.given != 0; });
  }
}

inline const char* run_grid(unsigned x, unsigned y, int threads, std::function<void()> body) {
  if (!x || !y || y > 65535 || threads != kMostThreads) return "CUDA would refuse this grid";
  if (!fibres[0].stack) start_fibres();
  kernel = std::move(body);
  std::vector<unsigned> blocks(size_t(x) * y);
  std::iota(blocks.begin(), blocks.end(), 0);
  std::shuffle(blocks.begin(), blocks.end(), random);
  for (const unsigned block : blocks) {
    blockIdx = {block % x, block / x};
    if (const char* error = run_block(threads)) return fibres[0].stack.reset(), error;
  }
  return nullptr;
}

template <class To, class From>
To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

// The value that another lane of this warp gave.
template <class T>
T exchange(T value, int lane, int line) {
  stop_at(line, bits_as<unsigned>(value));
  return bits_as<T>(exchanged[lane]);
}

}  // namespace emulator

inline void __syncthreads() { emulator::stop_at(emulator::kAtBarrier, 0); }

inline int __syncthreads_and(int agrees) {
  emulator::stop_at(emulator::kAtBarrier, agrees != 0);
  return emulator::all_agreed;
}

template <class T>
T __shfl_sync(unsigned, T value, int lane, int line = __builtin_LINE()) {
  return emulator::exchange(value, lane, line);
}

template <class T>
T __shfl_xor_sync(unsigned, T value, int flipped, int line = __builtin_LINE()) {
  return emulator::exchange(value, (threadIdx.x ^ flipped) % emulator::kLanes, line);
}

template <class T>
T __shfl_up_sync(unsigned, T value, int distance, int line = __builtin_LINE()) {
  const int lane = threadIdx.x % emulator::kLanes;
  return emulator::exchange(value, lane >= distance ? lane - distance : lane, line);
}

inline unsigned __ballot_sync(unsigned, int vote, int line = __builtin_LINE()) {
  emulator::stop_at(line, vote != 0);
  unsigned votes = 0;
  for (int lane = 0; lane < emulator::kLanes; ++lane) votes |= emulator::exchanged[lane] << lane;
  return votes;
}

inline unsigned __match_any_sync(unsigned, int value, int line = __builtin_LINE()) {
  emulator::stop_at(line, value);
  unsigned same = 0;
  for (int lane = 0; lane < emulator::kLanes; ++lane)
    same |= unsigned(emulator::exchanged[lane] == unsigned(value)) << lane;
  return same;
}

inline void __syncwarp(int line = __builtin_LINE()) { emulator::stop_at(line, 0); }

// Only one fibre runs at a time, so a plain sum is atomic.
template <class T>
T atomicAdd(T* sum, T value) {
  return std::exchange(*sum, *sum + value);
}

inline unsigned atomicOr(unsigned* word, unsigned bits) { return std::exchange(*word, *word | bits); }

template <class T>
T __ldg(const T* from) {
  return emulator::bytes_loaded += sizeof(T), *from;
}

using std::max;
using std::min;

inline unsigned __float_as_uint(float x) { return emulator::bits_as<unsigned>(x); }
inline int __float_as_int(float x) { return emulator::bits_as<int>(x); }
inline float __int_as_float(int x) { return emulator::bits_as<float>(x); }
inline float __fdividef(float a, float b) { return a / b; }
inline int __ffs(unsigned x) { return __builtin_ffs(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline void __stcs(float4* to, float4 value) { *to = value; }

inline float counted_exp2f(float x) { return ++emulator::exponentials, exp2f(x); }
#define exp2f counted_exp2f
