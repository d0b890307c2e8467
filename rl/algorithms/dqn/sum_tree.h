#pragma once

#include <bit>
#include <cstddef>
#include <vector>

namespace drover::rl {

/// Weights that can each be changed, and drawn in proportion to, in logarithmic time.
class SumTree {
 public:
  explicit SumTree(std::size_t size) : leaves_(std::bit_ceil(size)), sums_(2 * leaves_) {}

  double total() const { return sums_[1]; }
  double at(std::size_t index) const { return sums_[leaves_ + index]; }

  void set(std::size_t index, double weight) {
    std::size_t node = leaves_ + index;
    for (sums_[node] = weight; (node /= 2) > 0;)
      sums_[node] = sums_[2 * node] + sums_[2 * node + 1];
  }

  /// The one at which the running sum passes `mass`. It never has a weight of zero.
  std::size_t find(double mass) const {
    std::size_t node = 1;
    while (node < leaves_) {
      node *= 2;
      if (mass >= sums_[node] && sums_[node + 1] > 0) mass -= sums_[node++];
    }
    return node - leaves_;
  }

 private:
  std::size_t leaves_;
  std::vector<double> sums_;
};

}  // namespace drover::rl
