#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "drover/core/device_array.h"
#include "drover/workers/data/batch.h"
#include "drover/workers/data/dataset.h"

namespace drover {

/// Rows and their targets on a device, in the form that they came in. The host's must outlive it.
class DeviceRows {
 public:
  DeviceRows(Device& device, const Dataset& data, std::span<const float> targets,
             std::size_t target_stride);

  /// `dense` is where dense rows are expanded to.
  Batch gather(DeviceSpan<const std::uint32_t> rows, Floats dense) const;
  /// Copies the first rows again.
  void refresh(Lane& lane, std::size_t rows) const;
  /// Pins the host's arrays, for as long as the result lives.
  std::vector<Device::Memory> pin() const;

 private:
  Device& device_;
  Storage storage_;
  std::size_t width_;
  std::size_t target_stride_;
  Mirror<const std::uint8_t> bytes_;
  Mirror<const float> values_;
  Mirror<const std::uint32_t> columns_;
  Mirror<const std::uint64_t> starts_;
  Mirror<const float> targets_;
};

}  // namespace drover
