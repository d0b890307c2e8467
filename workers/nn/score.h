#pragma once

#include <cstdint>

namespace drover {

/// Sums over rows, each by its weight. With no weight, the means are NaN.
struct Score {
  std::int64_t rows = 0;
  double loss = 0;
  double correct = 0;
  double squared_loss = 0;
  double weight = static_cast<double>(rows);

  double mean_loss() const { return loss / weight; }
  double accuracy() const { return correct / weight; }

  /// With each loss multiplied by `unit`.
  Score times(double unit) const {
    return {rows, unit * loss, correct, unit * unit * squared_loss, weight};
  }

  Score& operator+=(const Score& other) {
    rows += other.rows;
    loss += other.loss;
    correct += other.correct;
    squared_loss += other.squared_loss;
    weight += other.weight;
    return *this;
  }
};

}  // namespace drover
