#pragma once

#include <map>
#include <vector>

#include "drover/core/device_array.h"
#include "drover/workers/exchange.h"

namespace drover {

/// Keeps logical clients' results until the virtual clock says that they arrive.
class PendingUpdates {
 public:
  PendingUpdates(Device& device, Exchange& exchange) : device_(device), exchange_(exchange) {}

  /// Adds `share` of the exchange's gradient to a slot.
  void add(std::int64_t slot, double share);
  /// Pushes a slot, which was computed from the weights at `version`, and empties it. With no
  /// samples it need not exist.
  void push(std::int64_t slot, std::int64_t samples, std::int64_t version);

 private:
  Device& device_;
  Exchange& exchange_;
  std::map<std::int64_t, DeviceArray<float>> slots_;
  std::vector<DeviceArray<float>> spare_;  // Zeros.
};

}  // namespace drover
