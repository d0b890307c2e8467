#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <utility>

namespace drover::tasks {

/// Hands out ranges of a file that has no end, and uses those that come back again.
class ExtentAllocator {
 public:
  /// The offset of the smallest gap that fits.
  std::uint64_t allocate(std::uint64_t bytes) {
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit == by_size_.end()) return std::exchange(end_, end_ + bytes);
    const auto [size, offset] = *fit;
    remove_gap(offset);
    if (size > bytes) add_gap(offset + bytes, size - bytes);
    return offset;
  }

  void free(std::uint64_t offset, std::uint64_t bytes) {
    if (gaps_.contains(offset + bytes)) bytes += remove_gap(offset + bytes);
    if (auto before = gaps_.lower_bound(offset);
        before != gaps_.begin() && (--before, before->first + before->second == offset)) {
      offset = before->first;
      bytes += remove_gap(offset);
    }
    if (offset + bytes < end_) return add_gap(offset, bytes);
    end_ = offset;
  }

 private:
  void add_gap(std::uint64_t offset, std::uint64_t bytes) {
    gaps_[offset] = bytes;
    by_size_.emplace(bytes, offset);
  }
  std::uint64_t remove_gap(std::uint64_t offset) {
    const std::uint64_t bytes = gaps_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  std::map<std::uint64_t, std::uint64_t> gaps_;  // Their sizes, by offset.
  std::set<std::pair<std::uint64_t, std::uint64_t>> by_size_;
  std::uint64_t end_ = 0;
};

}  // namespace drover::tasks
