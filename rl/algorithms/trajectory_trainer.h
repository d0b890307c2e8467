#pragma once

#include "drover/rl/actor_learner/algorithm.h"
#include "drover/rl/algorithms/trajectory_kernels.h"

namespace drover::rl {

/// Learns from a batch of the latest trajectories, and then forgets them.
class TrajectoryTrainer : public Trainer {
 public:
  std::size_t room() const override { return batch_.room(); }
  std::int64_t add(std::span<std::byte> message, Range trajectories) override;
  void normalise(const Normalisation& normalisation) override;

 protected:
  TrajectoryTrainer(Device& device, const Setup& setup, std::size_t max_rows);

  /// Uploads the batch, and finds the values of its truncated episodes.
  void begin(ConstFloats weights, Lane& lane);
  /// Takes some of its trajectories through the network.
  Trajectories look(ConstFloats weights, Range trajectories);

  Device& device_;
  Setup setup_;
  TrajectoryBatch batch_;
  PolicyNetwork network_;

 private:
  DeviceArray<float> final_values_;
};

/// Makes one update from each batch, by the targets of a rule. The loss is a sum over its steps.
template <class Rule>
class ActorCriticTrainer final : public TrajectoryTrainer {
 public:
  static Cost cost(const Setup& setup) { return {.rows = setup.batch * (setup.rollout.steps + 1)}; }

  ActorCriticTrainer(Device& device, const Setup& setup, Rule rule)
      : TrajectoryTrainer(device, setup, cost(setup).rows),
        rule_(rule),
        losses_(device, setup.batch) {}

  void learn(Updater& updater, Lane& lane) override {
    begin(updater.weights(), lane);
    const Trajectories all = look(updater.weights(), losses_.all());
    device_.for_each(setup_.batch,
                     ActorCriticKernel<Rule>{
                         all, rule_, setup_.settings.baseline_cost, setup_.settings.entropy_cost,
                         network_.output_grad().address(), losses_.on_device().address()});
    updater.descend(network_);
    lane.follow();
    losses_.download(lane, losses_.all());
  }

  std::span<const Losses<float>> conclude() override {
    batch_.clear();
    return losses_.host();
  }

 private:
  Rule rule_;
  PinnedArray<Losses<float>> losses_;
};

}  // namespace drover::rl
