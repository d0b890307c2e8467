#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <memory>
#include <utility>

#include "drover/core/clock.h"

namespace drover {

/// Does one job at a time behind its owner's back. A job's exception surfaces at the next call.
class Background : Immovable {
 public:
  explicit Background(Clock& clock) : clock_(clock) {}

  bool busy() {
    if (!running_) finish();
    return running_;
  }

  /// Waits for the job before, if there is one.
  void start(std::function<void()> job) {
    finish();
    running_ = true;
    task_ = clock_.spawn([this, work = std::move(job)]() mutable {
      try {
        std::exchange(work, nullptr)();  // What the job holds is freed as it ends.
      } catch (...) {
        failure_ = std::current_exception();
      }
      running_ = false;
      clock_.ring(ended_);
    });
  }

  /// Returns false if the job is still going at the deadline.
  bool wait_until(Seconds deadline) {
    return clock_.wait_until(ended_, deadline, [&] { return !running_; });
  }

  void finish() {
    task_.reset();
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  Clock& clock_;
  std::atomic<bool> running_ = false;
  Bell ended_;
  std::exception_ptr failure_;
  std::unique_ptr<Task> task_;
};

}  // namespace drover
