#pragma once

#include <cstddef>

#include "drover/core/device.h"
#include "drover/rl/actor_learner/loss.h"
#include "drover/rl/algorithms/impala/vtrace.h"
#include "drover/rl/policy/distributions.h"

namespace drover::rl {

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

inline void impala_loss(Device& device, const LossArrays& batch, const LossOptions& options) {
  const auto launch = [&]<template <class> class Policy>() {
    device.for_each(batch.trajectories,
                    ObjectiveKernel<Policy, float>{
                        batch.outputs,
                        batch.actions,
                        batch.log_mus,
                        batch.rewards,
                        batch.endings,
                        batch.final_values,
                        batch.output_grad,
                        batch.losses,
                        batch.steps,
                        batch.width,
                        {options.gamma, options.rho_bar, options.c_bar, options.rho_bar},
                        options.baseline_cost,
                        options.entropy_cost});
  };
  batch.discrete ? launch.operator()<Categorical>() : launch.operator()<Gaussian>();
}

}  // namespace drover::rl
