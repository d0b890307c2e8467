#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "drover/core/clock.h"
#include "drover/core/stopwatch.h"

namespace drover::simulator {

/// A view of a virtual clock, whose tasks pay in its time for the CPU time that they really use.
class MeteredClock final : public Clock {
 public:
  explicit MeteredClock(Clock& inner) : inner_(inner) {}

  /// By all its tasks so far.
  Seconds spent() const { return spent_; }

  Seconds now() override { return inner_.now(); }
  void ring(Bell& bell) override { inner_.ring(bell); }

  void wait(Bell& bell, std::uint32_t seen, Seconds deadline) override {
    pay();
    inner_.wait(bell, seen, deadline);
    resumed() = thread_cpu_seconds();
  }

  std::unique_ptr<Task> spawn(std::function<void()> body) override {
    return inner_.spawn([this, task = std::move(body)] {
      resumed() = thread_cpu_seconds();
      task();
      pay();
    });
  }

 private:
  static Seconds& resumed() {
    thread_local Seconds time = thread_cpu_seconds();
    return time;
  }

  void pay() {
    const Seconds used = thread_cpu_seconds() - resumed();
    spent_ += used;
    inner_.sleep(used);
  }

  Clock& inner_;
  Seconds spent_ = 0;
};

}  // namespace drover::simulator
