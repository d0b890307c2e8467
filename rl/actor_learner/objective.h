#pragma once

#include <vector>

#include "drover/rl/actor_learner/batch.h"
#include "drover/rl/algorithms/impala/objective_kernels.h"
#include "drover/rl/policy/policy.h"

namespace drover::rl {

/// policy loss + baseline_cost * baseline loss - entropy_cost * entropy, summed over a batch.
class Objective {
 public:
  struct Options {
    VtraceOptions<float> vtrace;
    float baseline_cost;
    float entropy_cost;
  };

  Objective(Device& device, const Rollout::Form& batch, Architecture architecture, Options options);

  const Model& model() const { return network_.model(); }

  /// Overwrites `gradient`. The batch must be full.
  void differentiate(ConstFloats weights, const TrajectoryBatch& batch, Floats gradient,
                     const Sequential::Finished& finished = {});

  /// Of the last batch, by trajectory. It waits for the device.
  std::span<const Losses<float>> losses();

 private:
  template <template <class> class Policy>
  void score(const TrajectoryBatch& batch);

  Device& device_;
  Options options_;
  PolicyNetwork network_;
  DeviceArray<float> final_values_;
  std::vector<Losses<float>> losses_;
  Mirror<Losses<float>> device_losses_;
};

}  // namespace drover::rl
