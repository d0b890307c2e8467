#pragma once

#include <algorithm>
#include <atomic>
#include <mutex>
#include <span>

#include "drover/core/pages.h"

namespace drover {

/// A copy of an array that is made by whoever needs it first: its reader, on another thread, or the
/// array's owner before a change. So a server's snapshot is made while the workers compute.
class LazyCopy {
 public:
  /// The copy before must no longer be in use. Its memory is kept, since new pages cost more than
  /// the copying does.
  void begin(std::span<const float> original) {
    original_ = original;
    owed_ = true;
  }

  /// For any thread.
  std::span<const float> finish() {
    if (owed_) copy();
    return {static_cast<const float*>(memory_.data()), original_.size()};
  }

 private:
  void copy() {
    const std::lock_guard lock(mutex_);
    if (!owed_) return;
    if (memory_.size() < original_.size_bytes()) memory_ = Pages(original_.size_bytes());
    std::ranges::copy(original_, static_cast<float*>(memory_.data()));
    owed_ = false;
  }

  std::span<const float> original_;
  Pages memory_;
  std::atomic<bool> owed_ = false;
  std::mutex mutex_;
};

}  // namespace drover
