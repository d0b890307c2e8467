#pragma once

#include <cstddef>
#include <cstdint>

#include "drover/core/portable.h"
#include "drover/rl/envs/ending.h"

namespace drover::rl {

/// Sums over one trajectory, without their costs.
template <class Real>
struct Losses {
  Real policy = 0;
  Real baseline = 0;  ///< Half the squared error of the value.
  Real entropy = 0;   ///< The policy's, which the objective rewards.
};

/// Every algorithm's settings. Each reads its own.
struct LossOptions {
  float gamma;
  float rho_bar;
  float c_bar;
  float baseline_cost;
  float entropy_cost;
};

/// A batch on its device, after the forward pass. An algorithm fills `output_grad` and `losses`.
struct LossArrays {
  const float* outputs;  ///< [trajectory, step + 1, the policy's outputs and then the value]
  const float* actions;  ///< These five are [trajectory, step].
  const float* log_mus;
  const float* rewards;
  const Ending* endings;
  const float* final_values;
  float* output_grad;
  Losses<float>* losses;
  std::size_t trajectories;
  std::size_t steps;
  std::size_t width;
  bool discrete;
};

/// final_values[places[i]] = the value in row i of the outputs.
struct FinalValueKernel {
  const float* outputs;
  const std::uint32_t* places;
  float* final_values;
  std::size_t width;

  DROVER_HOST_DEVICE void operator()(std::size_t i) const {
    final_values[places[i]] = outputs[i * width + width - 1];
  }
};

}  // namespace drover::rl
