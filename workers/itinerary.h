#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "drover/core/range.h"

namespace drover {

/// Which of a worker's rows each of its pushes covers. So a count of pushes is a worker's whole
/// position, and the coordinator knows the samples in a push before it is made.
struct Itinerary {
  std::size_t rows = 0;
  std::size_t batch = 1;
  /// At least rows / batch. Workers in lock step agree on it, and one with fewer rows than the
  /// others ends each pass with a short batch or an empty one.
  std::int64_t pushes_per_pass = 1;

  /// Pushes and passes count from 0.
  std::int64_t pass_of(std::int64_t push) const { return push / pushes_per_pass; }

  Range positions_of(std::int64_t push) const {
    const std::size_t first = static_cast<std::size_t>(push % pushes_per_pass) * batch;
    return {std::min(first, rows), std::min(first + batch, rows)};
  }

  std::int64_t samples_of(std::int64_t push) const {
    return static_cast<std::int64_t>(positions_of(push).size());
  }
};

}  // namespace drover
