#pragma once

#include <algorithm>
#include <utility>

#include "drover/core/pinned_array.h"

namespace drover::rl {

/// An array that is filled on the host, and then read on a device.
template <class T>
class Staged : Immovable {
 public:
  Staged(Device& device, std::size_t capacity) : array_(device, capacity) {}

  /// Makes it longer, and returns the new part.
  std::span<T> extend(std::size_t count) {
    return array_.host().subspan(std::exchange(size_, size_ + count), count);
  }
  void push(T value) { extend(1).front() = value; }
  void append(std::span<const T> values) {
    std::ranges::copy(values, extend(values.size()).begin());
  }
  void clear() { size_ = 0; }

  std::size_t size() const { return size_; }
  std::span<const T> host() const { return array_.host().first(size_); }
  void upload(Lane& lane) const { array_.upload(lane, {0, size_}); }
  DeviceSpan<const T> on_device() const { return array_.on_device().first(size_); }

 private:
  PinnedArray<T> array_;
  std::size_t size_ = 0;
};

/// For the arithmetic that is called next. Leave the arrays alone until the lane has finished.
void upload_all(Lane& lane, const auto&... arrays) {
  lane.follow();
  (arrays.upload(lane), ...);
  lane.lead();
}

}  // namespace drover::rl
