#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "drover/core/device_array.h"
#include "drover/core/pages.h"

namespace drover {

/// A Mirror that owns its host array, which a lane can copy without blocking. It starts as zeros.
template <class T>
class PinnedArray : public Mirror<T>, Immovable {
 public:
  PinnedArray(Device& device, std::size_t size)
      : pages_(std::max<std::size_t>(1, size * sizeof(T))) {  // Pinning takes whole pages.
    static_cast<Mirror<T>&>(*this) = {device, {static_cast<T*>(pages_.data()), size}};
    pin_ = device.pin(std::as_bytes(this->host()));
  }

  Range all() const { return {0, this->host().size()}; }

 private:
  Pages pages_;
  Device::Memory pin_;
};

}  // namespace drover
