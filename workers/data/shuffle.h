#pragma once

#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "drover/core/random.h"
#include "drover/core/range.h"

namespace drover {

/// An order of a worker's rows, which starts as the file's own.
class Shuffle {
 public:
  explicit Shuffle(std::size_t rows) : order_(rows) { std::iota(order_.begin(), order_.end(), 0); }

  std::span<const std::uint32_t> order() const { return order_; }

  /// Makes it the permutation that `key` stands for, or with none the file's order again.
  /// Returns false if it was that already.
  bool arrange(std::optional<std::uint64_t> key) { return arrange(key, {0, order_.size()}); }
  /// Likewise within some of the rows, which a key must always go with.
  bool arrange(std::optional<std::uint64_t> key, Range rows) {
    if (std::exchange(key_, key) == key) return false;
    const std::span<std::uint32_t> part = rows.of(std::span(order_));
    std::iota(part.begin(), part.end(), rows.begin);
    if (key) Random(*key).shuffle(part);
    return true;
  }

 private:
  std::vector<std::uint32_t> order_;
  std::optional<std::uint64_t> key_;
};

}  // namespace drover
