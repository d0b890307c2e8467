#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "drover/workers/data/problem.h"
#include "drover/workers/data/row_stream.h"
#include "drover/workers/data/sampler.h"

namespace drover {

/// Turns a worker's rows into batches on its device. The rows stay there if they fit, and stream
/// to it if not. A batch lasts until the next is asked for.
class DataLoader : Immovable {
 public:
  DataLoader(Device& device, std::shared_ptr<const Dataset> data, const Problem& problem,
             std::size_t max_rows);
  DataLoader(Device& device, Dataset data, const Problem& problem, std::size_t max_rows);

  std::size_t rows() const { return sampler_.rows(); }
  /// Those of the batch that in_order has just given.
  std::span<const float> targets_at(Range positions) {
    return sampler_.sample(positions).own_targets();
  }

  /// The rows at `positions` of the file's own order.
  Batch in_order(Range positions);
  /// The rows at `positions` of the permutation that `key` stands for.
  Batch shuffled(std::uint64_t key, Range positions) {
    return shuffled(key, positions, {0, rows()});
  }
  /// Likewise among the rows of one logical client; with no key, they stay in order.
  Batch shuffled(std::optional<std::uint64_t> key, Range positions, Range among);

 private:
  Device& device_;
  Sampler sampler_;

  DeviceArray<float> dense_batch_;
  DeviceArray<float> mean_, inverse_scale_;  // Of each value in a row, if rows are standardised.
  Mirror<const std::uint32_t> order_;
  std::optional<DeviceRows> resident_;
  std::optional<RowStream> stream_;
};

}  // namespace drover
