#pragma once

#include <cstddef>
#include <cstdint>

#include "drover/rl/actor_learner/losses.h"
#include "drover/rl/envs/ending.h"
#include "drover/rl/policy/distributions.h"

/// What the actor-critic algorithms share. Each has a *rule*, a pure function that makes one step's
/// Target from the next one's, and these kernels fold it over trajectories from their ends.
namespace drover::rl {

template <class Real>
struct Target {
  Real value;      ///< V(x)
  Real vs;         ///< What V(x) should be.
  Real advantage;  ///< The weight of ln pi(a|x) in the policy's gradient.

  /// For the observation that follows a trajectory's last step.
  DROVER_HOST_DEVICE static Target bootstrap(Real value) { return {value, value, 0}; }
};

template <class Real>
struct Transition {
  Real log_rho;  ///< ln pi(a|x) - ln mu(a|x), where mu is the policy that played.
  Real value;    ///< V(x)
  Real reward;
  Ending ending;
  Real final_value;  ///< V of the episode's last observation; read only if it was truncated.

  // Any end cuts off the next step, but only a termination also ends the rewards.
  DROVER_HOST_DEVICE Real discount(Real gamma) const { return ending == Ending::none ? gamma : 0; }
  DROVER_HOST_DEVICE Real earned(Real gamma) const {
    return reward + (ending == Ending::truncated ? gamma * final_value : 0);
  }
};

/// Trajectories on a device, after the forward pass.
struct Trajectories {
  const float* outputs;  ///< [trajectory, step + 1, output]
  const float* actions;  ///< These five are [trajectory, step].
  const float* log_mus;
  const float* rewards;
  const Ending* endings;
  const float* final_values;
  std::size_t steps;
  ActionLayout layout;

  /// Calls visit(transition, its first output, its assessment, its target).
  template <class Rule, class Visit>
  DROVER_HOST_DEVICE void fold(std::size_t trajectory, const Rule& rule, Visit visit) const {
    std::size_t row = (trajectory * (steps + 1) + steps) * layout.outputs();
    auto target = Target<float>::bootstrap(outputs[row + layout.value()]);
    for (std::size_t t = (trajectory + 1) * steps; t-- > trajectory * steps;) {
      row -= layout.outputs();
      const auto pi = Joint<float>(outputs + row, layout).assess(action(t));
      target = rule({pi.log_probability - log_mus[t], outputs[row + layout.value()], rewards[t],
                     endings[t], final_values[t]},
                    target);
      visit(t, row, pi, target);
    }
  }

  DROVER_HOST_DEVICE const float* action(std::size_t t) const {
    return actions + t * layout.action_size();
  }
};

/// The summed policy gradient, value error and entropy, and their gradient by the network's
/// outputs. It runs on trajectories.
template <class Rule>
struct ActorCriticKernel {
  Trajectories in;
  Rule rule;
  float baseline_cost;
  float entropy_cost;
  float* output_grad;
  Losses<float>* losses;

  DROVER_HOST_DEVICE void operator()(std::size_t trajectory) const {
    const std::size_t width = in.layout.outputs();
    float* last = output_grad + (trajectory * (in.steps + 1) + in.steps) * width;
    for (std::size_t i = 0; i < width; ++i) last[i] = 0;

    Losses<float> sum;
    in.fold(trajectory, rule,
            [&](std::size_t t, std::size_t row, Joint<float>::Assessment pi, Target<float> target) {
              const float error = target.value - target.vs;
              sum += {-target.advantage * pi.log_probability, error * error / 2, pi.entropy};
              Joint<float>(in.outputs + row, in.layout)
                  .differentiate(in.action(t), target.advantage, entropy_cost, output_grad + row);
              output_grad[row + in.layout.value()] = baseline_cost * error;
            });
    losses[trajectory] = sum;
  }
};

/// Keeps the targets, for several passes over them. It runs on trajectories.
template <class Rule>
struct TargetKernel {
  Trajectories in;
  Rule rule;
  Target<float>* targets;

  DROVER_HOST_DEVICE void operator()(std::size_t trajectory) const {
    in.fold(trajectory, rule,
            [&](std::size_t t, std::size_t, Joint<float>::Assessment, Target<float> target) {
              targets[t] = target;
            });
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
