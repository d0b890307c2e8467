#pragma once

#include <memory>
#include <optional>
#include <span>

#include "drover/core/collective.h"
#include "drover/core/pinned_array.h"
#include "drover/ps/server/shard.h"

namespace drover {

/// The whole model and its optimizer on a worker's own device, so that a step never waits for the
/// host. In a group, every member applies the same sum to its own replica.
class Replica {
 public:
  /// `window` holds one gradient. `group` is null for a worker that is alone.
  Replica(Device& device, std::span<float> window, const Learning& learning,
          std::unique_ptr<Collective> group);

  Shard& shard() { return shard_; }
  const Shard& shard() const { return shard_; }
  Floats gradient() const { return gradient_.on_device(); }

  /// Once the arithmetic called so far is done, this much of the gradient is final, and may leave.
  void offer(Range bucket);
  /// Ends the group's sum of what was offered.
  void reduce();
  /// Applies the sum, unless it is not finite. `samples` are the whole group's.
  void apply(std::int64_t samples);
  /// The first step that was not finite. No later one is applied. It waits for the device.
  std::optional<std::int64_t> rejected_step();
  /// The same without a wait: it is there once the lane has finished, and 0 if there is none.
  const std::int64_t& rejected_step(Lane& lane);

 private:
  Device& device_;
  double clip_norm_;
  Shard shard_;
  Mirror<float> gradient_;
  DeviceArray<double> squared_norm_;
  PinnedArray<Verdict> verdict_;
  std::unique_ptr<Collective> group_;  // Last: until NCCL has ended, freeing memory may block.
};

}  // namespace drover
