#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <span>

#include "drover/optim/row_optimizer.h"
#include "drover/ps/server/row_table.h"

namespace drover {

/// Some rows of a sparse table, with the optimizer's state for them.
class TableShard {
 public:
  /// Fills a new row's zeros. It must depend on nothing but the key, and may be null.
  using Initialise = std::function<void(Key key, std::span<float> weights)>;

  TableShard(const OptimizerOptions& optimizer, std::size_t width, Initialise initialise = {},
             double max_bytes = std::numeric_limits<double>::infinity());

  /// A key that has no row reads as zeros, or with `as_new` as a new row would.
  void read(std::span<const Key> keys, RowTime now, std::span<float> weights, bool as_new) const;
  // These two make the rows that are missing.
  void update(std::span<const Key> keys, RowTime now, std::span<const float> gradient, float scale);
  void add(std::span<const Key> keys, RowTime now, std::span<const float> values);

  RowTable& table() { return table_; }
  const RowOptimizer& optimizer() const { return *optimizer_; }
  std::size_t row_floats() const { return row_floats_; }

  /// Rows are found this many at a time, and used while they are still in the cache.
  static constexpr std::size_t kBlock = 256;

 private:
  /// Calls visit(rows, the place in `keys` of the first) for each block.
  template <class Visit>
  void find_or_add(std::span<const Key> keys, RowTime now, const Visit& visit);

  std::size_t width_;
  std::size_t row_floats_;
  Initialise initialise_;
  std::unique_ptr<RowOptimizer> optimizer_;
  RowTable table_;
};

}  // namespace drover
