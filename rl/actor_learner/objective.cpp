#include "drover/rl/actor_learner/objective.h"

#include <utility>

namespace drover::rl {

Objective::Objective(Device& device, const Rollout::Form& batch, Architecture architecture,
                     Options options)
    : device_(device),
      options_(options),
      network_(device, batch.spaces, std::move(architecture),
               batch.transitions() + batch.trajectories),
      final_values_(device, batch.transitions()),
      losses_(device, batch.trajectories) {}

void Objective::differentiate(ConstFloats weights, const TrajectoryBatch& batch, Floats gradient,
                              const Sequential::Finished& finished) {
  const Spaces& spaces = batch.form().spaces;
  const DeviceSpan<const std::byte> frames = batch.frames.on_device();
  if (batch.final_transitions.size() > 0) {  // They are few, and need no backward pass.
    const ConstFloats outputs =
        network_.look(weights, frames, batch.final_observations.on_device());
    device_.for_each(
        batch.final_transitions.size(),
        FinalValueKernel{outputs.address(), batch.final_transitions.on_device().address(),
                         final_values_.span().address(), spaces.outputs()});
  }
  network_.look(weights, frames, batch.observations.on_device());
  options_.loss(
      device_,
      {network_.outputs().address(), batch.actions.on_device().address(),
       batch.log_mus.on_device().address(), batch.rewards.on_device().address(),
       batch.endings.on_device().address(), final_values_.span().address(),
       network_.output_grad().address(), losses_.on_device().address(), batch.form().trajectories,
       batch.form().steps, spaces.outputs(), spaces.discrete()},
      options_.settings);
  network_.backward(gradient, finished);
}

}  // namespace drover::rl
