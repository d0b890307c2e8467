#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>

#include "drover/core/immovable.h"

namespace drover {

using Seconds = double;
inline constexpr Seconds kNever = std::numeric_limits<Seconds>::infinity();

/// Wakes a sleeping thread, in this process or, if it lies in shared memory, in another.
/// To lose no wake-up, read `rings` first, then look for work, then wait with what was read.
struct Bell {
  std::atomic<std::uint32_t> rings = 0;
  std::atomic<std::uint32_t> sleepers = 0;
};

/// A thread started by a Clock. Destroying it waits for its end.
class Task : Immovable {
 public:
  virtual ~Task() = default;
};

/// Time, and every way of waiting. Code that blocks only through its Clock runs unchanged in a
/// simulation. Never wait while holding a mutex.
class Clock : Immovable {
 public:
  virtual ~Clock() = default;

  virtual Seconds now() = 0;
  /// Returns once `bell.rings` differs from `seen`, at the deadline, or for no reason.
  virtual void wait(Bell& bell, std::uint32_t seen, Seconds deadline) = 0;
  virtual void ring(Bell& bell) = 0;
  /// `body` must not throw.
  virtual std::unique_ptr<Task> spawn(std::function<void()> body) = 0;

  /// Waits for `ready()`, which is tested after each ring. Returns false at the deadline.
  template <class Predicate>
  bool wait_until(Bell& bell, Seconds deadline, Predicate ready) {
    while (true) {
      const std::uint32_t seen = bell.rings;
      if (ready()) return true;
      if (now() >= deadline) return false;
      wait(bell, seen, deadline);
    }
  }

  void sleep(Seconds duration) {
    Bell silent;
    wait_until(silent, now() + duration, [] { return false; });
  }
};

/// Real time, from the clock's construction, and real threads.
class SystemClock final : public Clock {
 public:
  SystemClock();

  Seconds now() override;
  void wait(Bell& bell, std::uint32_t seen, Seconds deadline) override;
  void ring(Bell& bell) override;
  std::unique_ptr<Task> spawn(std::function<void()> body) override;

 private:
  Seconds origin_;
};

}  // namespace drover
