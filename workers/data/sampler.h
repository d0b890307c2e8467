#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "drover/core/immovable.h"
#include "drover/workers/data/dataset.h"
#include "drover/workers/data/problem.h"
#include "drover/workers/data/shuffle.h"

namespace drover {

/// Some rows of a Dataset that is in memory.
struct SampledRows {
  const Dataset& data;
  std::span<const float> targets;  ///< For all of `data`, as Problem::targets gives them.
  std::span<const std::uint32_t> rows;

  std::size_t target_stride() const { return targets.size() / data.rows(); }
  /// Of the `i`th of these rows.
  std::span<const float> target_at(std::size_t i, std::size_t stride) const {
    return targets.subspan(rows[i] * stride, stride);
  }

  /// Of these rows alone, if they were sampled in the file's order.
  std::span<const float> own_targets() const {
    if (rows.empty()) return {};
    return targets.subspan(rows.front() * target_stride(), rows.size() * target_stride());
  }
};

/// A worker's rows and their targets, in an order that follows from a key. Rows on disk come
/// through a shuffle buffer: the key orders the blocks, and then the rows within each window of
/// blocks. So any position of any pass can be reached without going through those before it.
class Sampler : Immovable {
 public:
  Sampler(std::shared_ptr<const Dataset> data, Problem problem);

  const Dataset& data() const { return data_; }
  std::size_t rows() const { return data_.rows(); }
  /// These two are empty if the rows are on disk.
  std::span<const float> targets() const { return targets_; }
  std::span<const std::uint32_t> order() const { return shuffle_.order(); }

  /// As Shuffle::arrange.
  bool arrange(std::optional<std::uint64_t> key) { return arrange(key, {0, rows()}); }
  bool arrange(std::optional<std::uint64_t> key, Range among);

  /// The result lasts until the next call.
  SampledRows sample(Range positions);

 private:
  /// Rows that are in memory for a while.
  struct Window {
    Dataset data;
    std::vector<float> targets;
    std::vector<std::uint32_t> order;
  };

  void order_blocks();
  /// The rows of a block that are among those arranged, counted from its first.
  Range part_of(std::size_t block) const;
  /// The rows at `positions`, as far as the end of the window where they begin.
  SampledRows sample_within_window(Range positions);
  void open_window(std::size_t number);
  /// Gives rows their targets, and the order that they came in.
  void complete(Window& window) const;

  std::shared_ptr<const Dataset> held_;
  const Dataset& data_ = *held_;
  Problem problem_;
  std::vector<float> targets_;
  Shuffle shuffle_;

  std::optional<std::uint64_t> key_;  // The rest is for rows on disk.
  Range among_{0, data_.rows()};
  std::vector<std::size_t> block_starts_;   // With the end of the last.
  std::vector<std::size_t> blocks_;         // Those that hold any of `among_`.
  std::vector<std::size_t> window_starts_;  // Positions, with the end of the last.
  std::optional<std::size_t> open_;
  Window window_;
  Window joined_;  // A sample that lies in several windows.
};

}  // namespace drover
