#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "drover/rl/envs/spaces.h"
#include "drover/workers/nn/model.h"

namespace drover::rl {

struct PolicyOptions {
  /// Beside those of supervised training, it may be board, or shallow or deep, the networks of
  /// Espeholt et al. (2018).
  std::string model;
  bool bias = true;
  /// One dense layer gives all the outputs, so the spreads depend on the observation.
  bool single_head = true;
  bool separate_value = false;  ///< The value has a copy of the model to itself.
  bool normalises = false;      ///< Its observations.
  float log_deviation = 0;      ///< At first, of numbers that have no head.
};

/// Fits a --model to an environment. Spaces::outputs says what it gives.
Architecture design_policy(const PolicyOptions& options, const Spaces& spaces);

/// Fills a zeroed flat vector with weights whose policy is close to uniform.
void initialise_policy(const Model& model, const PolicyOptions& options, std::uint64_t seed,
                       std::span<float> flat);

}  // namespace drover::rl
