#pragma once

#include <ctime>
#include <utility>

#include "drover/core/clock.h"

namespace drover {

/// What the calling thread has used of a core.
inline Seconds thread_cpu_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

/// Divides time among accounts, with one reading of the clock for each change of activity.
class Stopwatch {
 public:
  explicit Stopwatch(Clock& clock) : clock_(clock), last_(clock.now()) {}

  /// The time since the last call.
  Seconds lap() {
    const Seconds before = std::exchange(last_, clock_.now());
    return last_ - before;
  }

  /// As of that call.
  Seconds now() const { return last_; }

 private:
  Clock& clock_;
  Seconds last_;
};

}  // namespace drover
