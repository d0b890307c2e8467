#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace drover {

/// Each worker's clock, as far as one shard has applied it, and the slowest of them.
class Clocks {
 public:
  static constexpr std::int64_t kGone = std::numeric_limits<std::int64_t>::max();

  explicit Clocks(std::size_t workers) : clocks_(workers), at_slowest_(workers) {}

  std::span<const std::int64_t> all() const { return clocks_; }
  std::int64_t of(std::size_t worker) const { return clocks_.at(worker); }
  std::int64_t slowest() const { return slowest_; }
  int gone() const { return gone_; }

  /// Returns whether the slowest has moved on.
  bool tick(std::size_t worker) {
    if (clocks_[worker]++ != slowest_ || --at_slowest_ > 0) return false;
    at_slowest_ = std::ranges::count(clocks_, ++slowest_);
    return true;
  }

  /// It holds nobody up any more.
  void remove(std::size_t worker) {
    clocks_[worker] = kGone;
    ++gone_;
    slowest_ = std::ranges::min(clocks_);
    at_slowest_ = std::ranges::count(clocks_, slowest_);
  }

 private:
  std::vector<std::int64_t> clocks_;
  std::int64_t slowest_ = 0;
  std::size_t at_slowest_;
  int gone_ = 0;
};

}  // namespace drover
