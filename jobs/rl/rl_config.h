#pragma once

#include <optional>

#include "drover/jobs/runtime/config.h"

namespace drover {

struct RlConfig : TrainingConfig, EnvironmentConfig {
  int learners = 1;
  bool actors_on_gpus = false;
  std::size_t unroll = 0;
  double queue = 0;
  std::optional<std::int64_t> max_lag;
  double learner_slowdown = 1;

  double gamma = 0;
  double rho_bar = 0;
  double c_bar = 0;
  double baseline_cost = 0;
  double entropy_cost = 0;
  double reward_clip = 0;
  double reward_scale = 0;

  std::optional<std::int64_t> env_steps;
  std::optional<double> target_return;
};

}  // namespace drover
