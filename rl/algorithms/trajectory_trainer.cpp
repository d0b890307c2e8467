#include "drover/rl/algorithms/trajectory_trainer.h"

#include <algorithm>

namespace drover::rl {

TrajectoryTrainer::TrajectoryTrainer(Device& device, const Setup& setup, std::size_t max_rows)
    : device_(device),
      setup_(setup),
      batch_(device, setup.batch_form()),
      network_(device, setup.rollout.spaces, setup.policy, max_rows),
      final_values_(device, batch_.form().transitions()) {}

std::int64_t TrajectoryTrainer::add(std::span<std::byte> message, Range trajectories) {
  batch_.add({setup_.rollout, message}, trajectories, setup_.rewards);
  return static_cast<std::int64_t>(trajectories.size() * setup_.rollout.steps);
}

void TrajectoryTrainer::normalise(const Normalisation& normalisation) {
  network_.normalise(normalisation.buffers);
  setup_.rewards.normaliser = normalisation.reward_factor;
}

void TrajectoryTrainer::begin(ConstFloats weights, Lane& lane) {
  batch_.upload(lane);
  const std::size_t finals = batch_.final_transitions.size();
  for (std::size_t first = 0; first < finals; first += network_.max_rows()) {
    const Range some{first, std::min(finals, first + network_.max_rows())};
    const ConstFloats outputs =
        network_.look(weights, batch_.final_observations.part(batch_.frames, some));
    device_.for_each(
        some.size(),
        FinalValueKernel{outputs.address(), some.of(batch_.final_transitions.on_device()).address(),
                         final_values_.span().address(), network_.layout().outputs()});
  }
}

Trajectories TrajectoryTrainer::look(ConstFloats weights, Range trajectories) {
  const ActionLayout layout = network_.layout();
  const std::size_t first = trajectories.begin * setup_.rollout.steps;
  return {network_.look(weights, batch_.observations.part(batch_.frames, trajectories)).address(),
          batch_.actions.on_device().address() + first * layout.action_size(),
          batch_.log_mus.on_device().address() + first,
          batch_.rewards.on_device().address() + first,
          batch_.endings.on_device().address() + first,
          final_values_.span().address() + first,
          setup_.rollout.steps,
          layout};
}

}  // namespace drover::rl
