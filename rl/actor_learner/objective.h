#pragma once

#include <span>

#include "drover/rl/actor_learner/batch.h"
#include "drover/rl/actor_learner/loss.h"
#include "drover/rl/policy/policy.h"

namespace drover::rl {

/// Takes a batch through the network and back. An algorithm's loss lies between the two passes.
class Objective {
 public:
  using Loss = void (*)(Device& device, const LossArrays& batch, const LossOptions& options);
  struct Options {
    Loss loss;
    LossOptions settings;
  };

  Objective(Device& device, const Rollout::Form& batch, Architecture architecture, Options options);

  const Model& model() const { return network_.model(); }

  /// Overwrites `gradient`. The batch must be full, and uploaded.
  void differentiate(ConstFloats weights, const TrajectoryBatch& batch, Floats gradient,
                     const Sequential::Finished& finished = {});

  /// Of the last batch, by trajectory. They are there once the lane has finished.
  std::span<const Losses<float>> losses(Lane& lane) const {
    losses_.download(lane, losses_.all());
    return losses_.host();
  }

 private:
  Device& device_;
  Options options_;
  PolicyNetwork network_;
  DeviceArray<float> final_values_;
  PinnedArray<Losses<float>> losses_;
};

}  // namespace drover::rl
