#pragma once

#include <memory>
#include <string_view>

#include "drover/rl/envs/environments.h"

namespace drover::rl {

inline constexpr std::string_view kGymPrefix = "gym:";

/// Gymnasium's environments, which gym_host.py runs in a Python child process.
std::unique_ptr<Environments> make_gym_environments(const EnvironmentOptions& options);

}  // namespace drover::rl
