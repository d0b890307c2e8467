#pragma once

#include <functional>
#include <vector>

#include "drover/core/random.h"
#include "drover/rl/algorithms/trajectory_trainer.h"

namespace drover::rl {

/// Finds a batch's targets once, and then makes several passes over it in shuffled minibatches,
/// with PPO's loss. A policy that remembers has whole trajectories shuffled, and any other single
/// steps.
class ClippedTrainer final : public TrajectoryTrainer {
 public:
  static Cost cost(const Setup& setup);

  template <class Rule>
  ClippedTrainer(Device& device, const Setup& setup, Rule rule) : ClippedTrainer(device, setup) {
    find_targets_ = [&device, rule](const Trajectories& in, std::size_t count, Target<float>* out) {
      device.for_each(count, TargetKernel<Rule>{in, rule, out});
    };
  }

  void learn(Updater& updater, Lane& lane) override;
  /// They are those of the last pass.
  std::span<const Losses<float>> conclude() override;

 private:
  ClippedTrainer(Device& device, const Setup& setup);
  void shuffle();
  void descend(Updater& updater, Range sequences);

  std::function<void(const Trajectories& in, std::size_t count, Target<float>* out)> find_targets_;
  Random random_;
  std::vector<std::uint32_t> order_;  // The first transition of each sequence.
  Sequences shuffled_;                // These two hold every pass.
  Staged<std::uint32_t> transitions_;
  DeviceArray<Target<float>> targets_;
  DeviceArray<float> moments_;
  PinnedArray<Losses<float>> losses_;
  std::vector<Losses<float>> sums_;
};

}  // namespace drover::rl
