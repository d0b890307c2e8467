#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

namespace drover {

/// Scales each worker's local steps by its speed over the fastest's, so that all push equally often
/// (Liu et al., 2024).
class StepBalancer {
 public:
  StepBalancer(int workers, std::int64_t most_steps)
      : most_(most_steps), paces_(workers, kUnknown) {}

  void observe(int worker, std::int64_t steps, double seconds) {
    if (steps == 0 || seconds <= 0) return;
    const double pace = seconds / static_cast<double>(steps);
    paces_[worker] = paces_[worker] == kUnknown ? pace : (paces_[worker] + pace) / 2;
  }

  std::int64_t steps_for(int worker) const {
    if (paces_[worker] == kUnknown) return most_;
    const double speed = std::ranges::min(paces_) / paces_[worker];
    return std::max<std::int64_t>(1, std::llround(speed * static_cast<double>(most_)));
  }

 private:
  static constexpr double kUnknown = std::numeric_limits<double>::infinity();

  std::int64_t most_;
  std::vector<double> paces_;  // Seconds a step, of late.
};

}  // namespace drover
