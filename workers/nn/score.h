#pragma once

#include <cstdint>

namespace drover {

/// Sums over rows. With no rows, the means are NaN.
struct Score {
  std::int64_t rows = 0;
  double loss = 0;
  double correct = 0;
  double squared_loss = 0;

  double mean_loss() const { return loss / static_cast<double>(rows); }
  double accuracy() const { return correct / static_cast<double>(rows); }

  /// With each loss multiplied by `unit`.
  Score times(double unit) const {
    return {rows, unit * loss, correct, unit * unit * squared_loss};
  }

  Score& operator+=(const Score& other) {
    rows += other.rows;
    loss += other.loss;
    correct += other.correct;
    squared_loss += other.squared_loss;
    return *this;
  }
};

}  // namespace drover
