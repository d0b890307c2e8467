#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "drover/rl/envs/spaces.h"
#include "drover/workers/nn/sequential.h"

namespace drover::rl {

/// Fits a --model to an environment. Beside those of supervised training, it may be shallow or
/// deep, the networks of Espeholt et al. (2018). The last layer is both heads: see Spaces::outputs.
Architecture design_policy(std::string_view model, const Spaces& spaces, bool bias);

/// Fills a zeroed flat vector with weights whose policy is close to uniform.
void initialise_policy(const Model& model, std::uint64_t seed, std::span<float> flat);

/// A network that reads its observations from frames, which are each stored once.
class PolicyNetwork : public Sequential {
 public:
  PolicyNetwork(Device& device, const Spaces& spaces, Architecture architecture,
                std::size_t max_rows);

  /// `chosen` is [observation, Spaces::stack]: the places in `frames` of each one's, oldest first.
  ConstFloats look(ConstFloats weights, DeviceSpan<const std::byte> frames,
                   DeviceSpan<const std::uint32_t> chosen);

 private:
  Device& device_;
  Spaces spaces_;
  DeviceArray<float> observations_;
};

}  // namespace drover::rl
