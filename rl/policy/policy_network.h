#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "drover/rl/envs/spaces.h"
#include "drover/rl/policy/distributions.h"
#include "drover/workers/nn/sequential.h"

namespace drover::rl {

/// A batch of observations on a device, as frames that are each stored once.
struct Observed {
  DeviceSpan<const std::byte> frames;
  DeviceSpan<const std::uint32_t> places;  ///< [row, Spaces::stack] of `frames`, oldest first.
  Recurrence recurrence;
};

/// A network that reads frames, and heeds their masks.
class PolicyNetwork : public Sequential {
 public:
  PolicyNetwork(Device& device, const Spaces& spaces, Architecture architecture,
                std::size_t max_rows);

  std::size_t max_rows() const { return max_rows_; }
  /// For the device's kernels.
  ActionLayout layout() const;

  /// Takes the model's buffers, if it has any.
  void normalise(std::span<const float> buffers);
  ConstFloats look(ConstFloats weights, const Observed& observed);

 private:
  Device& device_;
  Spaces spaces_;
  std::size_t max_rows_;
  DeviceArray<std::size_t> categories_;
  DeviceArray<float> inputs_;
};

}  // namespace drover::rl
