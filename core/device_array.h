#pragma once

#include <cstddef>
#include <span>
#include <type_traits>

#include "drover/core/device.h"

namespace drover {

/// An array that owns its device memory, and starts as zeros.
template <class T>
class DeviceArray {
 public:
  DeviceArray() = default;
  DeviceArray(Device& device, std::size_t size)
      : memory_(device.allocate(size * sizeof(T))), size_(size) {}

  DeviceSpan<T> span() const { return {static_cast<T*>(memory_.get()), size_}; }

 private:
  Device::Memory memory_;
  std::size_t size_ = 0;
};

/// A host array and its twin on a device. On the CPU they are the same memory, and the copies cost
/// nothing. The host array must outlive the mirror.
template <class T>
class Mirror {
 public:
  Mirror() = default;
  /// The twin starts as a copy.
  Mirror(Device& device, std::span<T> host) : device_(&device), host_(host) {
    if (!device.uses_host_memory()) twin_ = {device, host.size()};
    upload();
  }

  std::span<T> host() const { return host_; }
  DeviceSpan<T> on_device() const {
    return separate() ? DeviceSpan<T>(twin_.span()) : DeviceSpan<T>(host_.data(), host_.size());
  }

  void upload() const {
    if (separate()) device_->upload(host_, twin_.span());
  }
  void download() const {
    if (separate()) device_->download(twin_.span(), host_);
  }

  /// Its first `count` values.
  void upload(std::size_t count) const {
    if (separate()) device_->upload(host_.first(count), twin_.span());
  }
  void download(std::size_t count) const {
    if (separate()) device_->download(twin_.span().first(count), host_);
  }
  /// Part of it, on a lane.
  void upload(Lane& lane, Range part) const {
    if (separate()) lane.upload(part.of(host_), part.of(twin_.span()));
  }
  void download(Lane& lane, Range part) const {
    if (separate()) lane.download(part.of(twin_.span()), part.of(host_));
  }

 private:
  bool separate() const { return !twin_.span().empty(); }

  Device* device_ = nullptr;
  std::span<T> host_;
  DeviceArray<std::remove_const_t<T>> twin_;
};

}  // namespace drover
