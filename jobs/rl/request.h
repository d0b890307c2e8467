#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace drover {

/// What the user asked of reinforcement learning.
struct PlayRequest {
  std::string environment;
  std::string arguments;
  std::string python;
  std::optional<std::size_t> frame_size;

  int learners = 1;
  std::size_t environments = 0;  ///< For each actor.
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

  std::int64_t episodes = 0;  ///< These three are for evaluate.
  bool greedy = false;
  std::filesystem::path record;
};

}  // namespace drover
