#pragma once

#include <cmath>

#include "drover/rl/algorithms/trajectory_kernels.h"

namespace drover::rl {

template <class Real>
struct Surrogate {
  Real objective;
  Real slope;  ///< By ln pi(a|x).
};

/// min(ratio A, clip(ratio, 1 - range, 1 + range) A)
template <class Real>
DROVER_HOST_DEVICE Surrogate<Real> clipped_surrogate(Real ratio, Real advantage, Real range) {
  const Real bound = advantage > 0 ? 1 + range : 1 - range;
  if (ratio * advantage > bound * advantage) return {bound * advantage, 0};
  return {ratio * advantage, ratio * advantage};
}

struct Minibatch {
  const std::uint32_t* transitions;  ///< By row.
  std::size_t rows;
  const Target<float>* targets;  ///< By transition.
  float* moments;                ///< The advantages' mean, and the inverse of their deviation.
};

/// It runs on one row.
struct AdvantageMomentsKernel {
  Minibatch in;

  template <class Lanes>
  DROVER_HOST_DEVICE void run(std::size_t /*row*/, Lanes lanes) const {
    const auto advantage = [&](std::size_t i) { return in.targets[in.transitions[i]].advantage; };
    const auto count = static_cast<float>(in.rows);
    const float mean = lanes.sum(in.rows, advantage) / count;
    const float squares = lanes.sum(
        in.rows, [&](std::size_t i) { return (advantage(i) - mean) * (advantage(i) - mean); });
    if (!lanes.leads()) return;
    in.moments[0] = in.rows > 1 ? mean : 0;
    in.moments[1] = in.rows > 1 ? 1 / (std::sqrt(squares / (count - 1)) + 1e-8F) : 1;
  }
};

/// PPO's loss, and its gradient by the network's outputs. It runs on rows.
struct ClippedLossKernel {
  Minibatch in;
  const float* outputs;
  const float* actions;  ///< These two are by transition.
  const float* log_mus;
  ActionLayout layout;
  float range, baseline_cost, entropy_cost;
  float weight;  ///< Of each row.
  float* output_grad;
  Losses<float>* losses;  ///< By transition.

  DROVER_HOST_DEVICE void operator()(std::size_t row) const {
    constexpr float kMostLogRatio = 20;  // Beyond it, the gradient's norm might overflow.
    const std::size_t t = in.transitions[row];
    const std::size_t first = row * layout.outputs();
    const float* action = actions + t * layout.action_size();
    const Joint<float> pi(outputs + first, layout);
    const auto assessed = pi.assess(action);

    const float log_ratio = assessed.log_probability - log_mus[t];
    const auto surrogate =
        clipped_surrogate(std::exp(log_ratio > kMostLogRatio ? kMostLogRatio : log_ratio),
                          (in.targets[t].advantage - in.moments[0]) * in.moments[1], range);
    const float error = outputs[first + layout.value()] - in.targets[t].vs;
    pi.differentiate(action, weight * surrogate.slope, weight * entropy_cost, output_grad + first);
    output_grad[first + layout.value()] = weight * baseline_cost * error;
    losses[t] = {-surrogate.objective, error * error / 2, assessed.entropy};
  }
};

}  // namespace drover::rl
