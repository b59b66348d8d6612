// Wall-clock timers, per calling thread, for the stages that Python cannot time because they run inside a
// larger call.
#pragma once
#include <chrono>

namespace ls {

inline thread_local double binning_seconds = 0, gathering_seconds = 0;

// Adds the seconds between its construction and its destruction to `sum`.
class Lap {
 public:
  explicit Lap(double& sum) : sum_(sum) {}
  ~Lap() { sum_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  double& sum_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace ls
