#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "drover/core/range.h"

namespace drover {

/// Who holds what: a flat vector of floats, cut into equal ranges, one for each server.
class Sharding {
 public:
  /// Whole vectors and cache lines, so that no result depends on where the cuts fall.
  static constexpr std::size_t kAlignment = 64;

  /// Floats in a slice of a push. It and the weights that it moves fit in a core's caches.
  static constexpr std::size_t kSlice = 1 << 18;

  Sharding(std::size_t parameters, std::vector<int> server_ranks)
      : size_(round_up(parameters, kAlignment)), ranks_(std::move(server_ranks)) {}

  /// The vector's length, padding included.
  std::size_t size() const { return size_; }
  /// Whether a push is long enough to gain from being applied slice by slice.
  bool suits_slices() const { return size_ >= 4 * kSlice; }
  int shards() const { return static_cast<int>(ranks_.size()); }
  const std::vector<int>& ranks() const { return ranks_; }
  int rank_of(int shard) const { return ranks_[shard]; }
  /// Empty if there are more servers than blocks.
  Range range_of(int shard) const { return even_part(size_, ranks_.size(), shard, kAlignment); }

 private:
  std::size_t size_;
  std::vector<int> ranks_;
};

}  // namespace drover
