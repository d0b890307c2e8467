#pragma once

#include <optional>

#include "drover/jobs/runtime/policy_flags.h"
#include "drover/rl/algorithms/algorithms.h"

namespace drover {

struct RlConfig : PolicyConfig, EnvironmentConfig {
  std::string algorithm;  ///< Empty until the spaces have chosen it.
  rl::Hyperparameters objective;
  double reward_clip = 0;
  double reward_scale = 0;

  int learners = 1;
  bool actors_on_gpus = false;
  std::size_t unroll = 1;
  double queue = 0;
  std::optional<std::int64_t> max_lag;
  double learner_slowdown = 1;

  std::optional<std::int64_t> env_steps;
  std::optional<double> target_return;
  std::optional<std::int64_t> evaluate_every;
  std::size_t evaluation_episodes = 0;

  /// Those that the spaces may choose all have learners, and batches of environments.
  bool has_learners() const {
    return algorithm.empty() || rl::algorithms().at(algorithm).flow != rl::Flow::gradients;
  }
  bool whole_episodes() const {
    return !algorithm.empty() && rl::algorithms().at(algorithm).whole_episodes;
  }

  void derive() {
    TrainingConfig::derive();
    actors_on_gpus = actors_on_gpus || (!has_learners() && gpu.device == DeviceChoice::cuda);
    plots_by_env_steps = job_of(settings) == "rl";
    if (env.count == 0 && algorithm != "impala") env.count = whole_episodes() ? 1 : 8;
  }
};

}  // namespace drover
