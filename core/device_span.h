#pragma once

#include <cassert>
#include <concepts>
#include <cstddef>

namespace drover {

/// An array in a Device's memory. The host cannot index it: its address is for kernels.
template <class T>
class DeviceSpan {
 public:
  DeviceSpan() = default;
  DeviceSpan(T* address, std::size_t size) : address_(address), size_(size) {}

  template <class Mutable>
  requires std::same_as<const Mutable,
                        T>  // NOLINTNEXTLINE(google-explicit-constructor): it only adds const.
  DeviceSpan(DeviceSpan<Mutable> other) : address_(other.address()), size_(other.size()) {}

  T* address() const { return address_; }
  std::size_t size() const { return size_; }
  std::size_t bytes() const { return size_ * sizeof(T); }
  bool empty() const { return size_ == 0; }

  DeviceSpan subspan(std::size_t offset, std::size_t count) const {
    assert(offset + count <= size_);
    return {address_ + offset, count};
  }
  DeviceSpan first(std::size_t count) const { return subspan(0, count); }

 private:
  T* address_ = nullptr;
  std::size_t size_ = 0;
};

using Floats = DeviceSpan<float>;
using ConstFloats = DeviceSpan<const float>;

}  // namespace drover
