#pragma once

#include <span>
#include <type_traits>
#include <vector>

#include "drover/core/device.h"

namespace drover {

/// A device's array where the host can use it: the array itself on a CPU, and otherwise a copy.
template <class T>
class OnHost : Immovable {
 public:
  OnHost(Device& device, DeviceSpan<T> array) : device_(device), array_(array) {
    if (device.uses_host_memory() || array.empty()) return;
    copy_.resize(array.size());
    device.download<Value>(array, copy_);
  }

  std::span<T> span() {
    return copy_.empty() ? std::span(array_.address(), array_.size()) : std::span<T>(copy_);
  }

  /// Makes the host's changes the device's.
  void commit() {
    if (!copy_.empty()) device_.upload(copy_, array_);
  }

 private:
  using Value = std::remove_const_t<T>;

  Device& device_;
  DeviceSpan<T> array_;
  std::vector<Value> copy_;
};

}  // namespace drover
