#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "drover/core/range.h"

namespace drover {

/// The batches behind one push. They count from 0 in each launch.
struct WorkItem {
  std::int64_t first = 0;
  std::int64_t batches = 1;
  std::size_t rows_cut = 0;  ///< From the last of them.
  int client = 0;            ///< Whose batches they are, on a worker that hosts logical clients.

  std::int64_t end() const { return first + batches; }
};

/// Which of a worker's rows each of its batches covers. So a count of batches is a worker's whole
/// position, and the coordinator knows the samples in a push before it is made.
struct BatchSchedule {
  std::size_t rows = 0;
  std::size_t batch = 1;
  /// At least rows / batch. Workers in lock step agree on it, and one with fewer rows than the
  /// others ends each pass with a short batch or an empty one.
  std::int64_t batches_per_pass = 1;
  std::int64_t start = 0;  ///< The batches of earlier launches.

  std::int64_t pass_of(std::int64_t index) const { return (start + index) / batches_per_pass; }

  Range positions_of(std::int64_t index) const {
    const std::size_t first = static_cast<std::size_t>((start + index) % batches_per_pass) * batch;
    return {std::min(first, rows), std::min(first + batch, rows)};
  }

  Range positions_of(std::int64_t index, const WorkItem& work_item) const {
    const Range whole = positions_of(index);
    return {whole.begin, whole.end - (index + 1 == work_item.end() ? work_item.rows_cut : 0)};
  }

  std::int64_t samples_of(const WorkItem& work_item) const {
    return samples_before(work_item.end()) - samples_before(work_item.first) -
           static_cast<std::int64_t>(work_item.rows_cut);
  }

  std::int64_t samples_before(std::int64_t index) const {
    return pass_of(index) * static_cast<std::int64_t>(rows) +
           static_cast<std::int64_t>(positions_of(index).begin);
  }

  /// The most rows that go through the model at once.
  std::size_t max_rows() const {
    constexpr std::size_t kFewestToEvaluate = 32;
    return std::max(std::min(batch, rows), kFewestToEvaluate);
  }
};

}  // namespace drover
