#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "drover/core/device_array.h"
#include "drover/workers/data/problem.h"
#include "drover/workers/nn/batch.h"

namespace drover {

/// Turns a worker's rows into batches on its device. A batch lasts until the next is asked for.
class Feeder : Immovable {
 public:
  Feeder(Device& device, Dataset data, const Problem& problem, std::size_t max_rows);

  std::size_t rows() const { return data_.rows(); }

  /// The rows at `positions` of the file's own order.
  Batch in_order(Range positions);
  /// The rows at `positions` of the permutation that `key` stands for.
  Batch shuffled(std::uint64_t key, Range positions);

 private:
  /// Reorders the rows, unless they are in that order already.
  void arrange(std::optional<std::uint64_t> key);
  Batch gather(Range positions);

  Device& device_;
  Dataset data_;
  std::vector<float> host_targets_;
  std::vector<std::uint32_t> host_order_;
  std::optional<std::uint64_t> order_key_;

  Mirror<const std::uint8_t> bytes_;
  Mirror<const float> values_;
  Mirror<const std::uint32_t> columns_;
  Mirror<const std::uint64_t> starts_;
  Mirror<const float> targets_;
  Mirror<const std::uint32_t> order_;
  DeviceArray<float> dense_batch_;
};

}  // namespace drover
