#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "drover/workers/data/device_rows.h"
#include "drover/workers/data/sampler.h"

namespace drover {

/// Carries batches to a device that cannot hold the data. There are two pinned stages, so that one
/// batch is copied while the one before it is computed on.
class RowStream : Immovable {
 public:
  RowStream(Device& device, const Dataset& data, std::size_t max_rows, std::size_t target_stride);

  Batch gather(const SampledRows& sampled, Floats dense);

 private:
  struct Stage {
    Stage(Device& device, const Dataset& like, std::size_t max_rows, std::size_t target_stride);

    Dataset rows;
    std::vector<float> targets;
    DeviceRows on_device;
    std::unique_ptr<Lane> lane;
    std::vector<Device::Memory> pins;
  };

  static void fill(Stage& stage, const SampledRows& sampled);

  DeviceArray<std::uint32_t> identity_;
  std::array<Stage, 2> stages_;
  std::size_t turn_ = 0;
};

}  // namespace drover
