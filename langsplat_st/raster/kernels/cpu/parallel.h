// Threads that take numbered jobs from a shared counter, and that can be interrupted.
#pragma once
#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <vector>

namespace ls {

// Throws if the user has pressed Ctrl-C. The Python module sets it.
inline void (*check_signals)() = [] {};

// Shared by the threads of one call. Only the calling thread can hear of a signal, and it tells the others.
class Interruption {
 public:
  static constexpr std::chrono::milliseconds kInterval{50};
  struct Stopped {};

  // Throws if this thread's work should stop. A job that may run for long should call it now and then.
  static void check() {
    if (current_ && current_->stopped_) throw Stopped{};
    if (current_ && is_caller_ && Clock::now() > current_->next_check_) {
      check_signals();
      current_->next_check_ = Clock::now() + kInterval;
    }
  }

  // Runs work() on this thread as part of the call. Its exception stops the other threads, and is kept.
  template <class Work>
  void run(bool is_caller, const Work& work) {
    current_ = this, is_caller_ = is_caller;
    try {
      work();
    } catch (...) {
      if (!stopped_.exchange(true)) error_ = std::current_exception();
    }
    current_ = nullptr;
  }

  // Call it after every thread has finished.
  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  using Clock = std::chrono::steady_clock;
  static inline thread_local Interruption* current_ = nullptr;
  static inline thread_local bool is_caller_ = false;
  std::atomic<bool> stopped_{false};
  std::exception_ptr error_;
  Clock::time_point next_check_ = Clock::now() + kInterval;
};

// Calls worker(job) for each job in [0, jobs), where each thread has its own worker from make_worker().
// The caller is one of the threads. An exception on any thread stops the rest, and reaches the caller.
template <class MakeWorker>
void share_jobs(int jobs, int threads, const MakeWorker& make_worker) {
  Interruption interruption;
  std::atomic<int> next{0};
  const auto work = [&] {
    auto worker = make_worker();
    for (int job; (job = next.fetch_add(1, std::memory_order_relaxed)) < jobs; Interruption::check())
      worker(job);
  };
  std::vector<std::future<void>> helpers;
  for (int i = 1; i < std::min(threads, jobs); ++i)
    helpers.push_back(std::async(std::launch::async, [&] { interruption.run(false, work); }));
  interruption.run(true, [&] {
    work();
    for (auto& helper : helpers) {
      while (helper.wait_for(Interruption::kInterval) == std::future_status::timeout) Interruption::check();
    }
  });
  for (auto& helper : helpers) helper.get();
  interruption.rethrow();
}

// Calls body(run, begin, end) for consecutive runs of `length` items that together cover [0, count).
template <class Body>
void for_runs(long count, long length, int threads, const Body& body) {
  share_jobs(int((count + length - 1) / length), threads,
             [&] { return [&](int run) { body(run, run * length, std::min(count, (run + 1) * length)); }; });
}

}  // namespace ls
