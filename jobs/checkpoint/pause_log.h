#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "drover/core/clock.h"

namespace drover {

/// In Manifest::control: a PauseLog's numbers, for the earlier checkpoints.
inline constexpr const char* kPausesState = "checkpoint_pauses";

/// When checkpoints have held training up.
class PauseLog {
 public:
  explicit PauseLog(std::vector<double> numbers = {}) : numbers_(std::move(numbers)) {}

  /// Pairs of the seconds of training at a checkpoint, and the seconds for which it paused.
  const std::vector<double>& numbers() const { return numbers_; }

  /// Past a thousand, they merge in pairs.
  void add(Seconds trained, Seconds pause) {
    constexpr std::size_t kMostNumbers = 2000;
    numbers_.insert(numbers_.end(), {trained, pause});
    if (numbers_.size() < kMostNumbers) return;
    for (std::size_t i = 0; i < kMostNumbers / 2; i += 2) {
      numbers_[i + 1] = numbers_[2 * i + 1] + numbers_[2 * i + 3];
      numbers_[i] = numbers_[2 * i + 2];
    }
    numbers_.resize(kMostNumbers / 2);
  }

 private:
  std::vector<double> numbers_;
};

}  // namespace drover
