// Threads that take numbered jobs from a shared counter.
#pragma once
#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

namespace ls {

// Calls worker(job) for each job in [0, jobs), where each thread has its own worker from make_worker().
// The caller is one of the threads. An exception on any thread reaches the caller.
template <class MakeWorker>
void share_jobs(int jobs, int threads, const MakeWorker& make_worker) {
  std::atomic<int> next{0};
  const auto work = [&] {
    auto worker = make_worker();
    for (int job; (job = next.fetch_add(1, std::memory_order_relaxed)) < jobs;) worker(job);
  };
  std::vector<std::future<void>> helpers;
  for (int i = 1; i < std::min(threads, jobs); ++i) helpers.push_back(std::async(std::launch::async, work));
  work();
  for (auto& helper : helpers) helper.get();
}

// Calls body(run, begin, end) for consecutive runs of `length` items that together cover [0, count).
template <class Body>
void for_runs(long count, long length, int threads, const Body& body) {
  share_jobs(int((count + length - 1) / length), threads,
             [&] { return [&](int run) { body(run, run * length, std::min(count, (run + 1) * length)); }; });
}

}  // namespace ls
