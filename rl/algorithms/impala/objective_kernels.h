#pragma once

#include <cstddef>
#include <cstdint>

#include "drover/rl/algorithms/impala/vtrace.h"
#include "drover/rl/policy/distributions.h"

namespace drover::rl {

/// Sums over one trajectory, without their costs.
template <class Real>
struct Losses {
  Real policy = 0;    ///< -advantage ln pi
  Real baseline = 0;  ///< (vs - V)^2 / 2
  Real entropy = 0;   ///< The policy's, which the objective rewards.
};

/// IMPALA's objective, and its gradient by the network's outputs. It runs on trajectories.
template <template <class> class Policy, class Real>
struct ObjectiveKernel {
  const Real* outputs;  ///< [trajectory, step + 1, the policy's outputs and then the value]
  const Real* actions;  ///< These five are [trajectory, step].
  const Real* log_mus;
  const Real* rewards;
  const Ending* endings;
  const Real* final_values;
  Real* output_grad;
  Losses<Real>* losses;
  std::size_t steps;
  std::size_t width;
  VtraceOptions<Real> options;
  Real baseline_cost;
  Real entropy_cost;

  DROVER_HOST_DEVICE void operator()(std::size_t trajectory) const {
    const std::size_t value = width - 1;
    std::size_t row = (trajectory * (steps + 1) + steps) * width;
    for (std::size_t i = 0; i < width; ++i) output_grad[row + i] = 0;

    Losses<Real> sum;
    auto target = Target<Real>::bootstrap(outputs[row + value]);
    for (std::size_t t = (trajectory + 1) * steps; t-- > trajectory * steps;) {
      row -= width;
      const Policy<Real> pi(outputs + row, value);
      const Real* action = actions + t * Policy<Real>::action_size(value);
      const Real log_pi = pi.log_probability(action);
      target = vtrace(
          options,
          {log_pi - log_mus[t], outputs[row + value], rewards[t], endings[t], final_values[t]},
          target);

      const Real error = target.value - target.vs;
      sum = {sum.policy - target.advantage * log_pi, sum.baseline + error * error / 2,
             sum.entropy + pi.entropy()};
      pi.differentiate(action, target.advantage, entropy_cost, output_grad + row);
      output_grad[row + value] = baseline_cost * error;
    }
    losses[trajectory] = sum;
  }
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
