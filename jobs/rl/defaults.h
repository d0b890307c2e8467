#pragma once

#include "drover/jobs/runtime/config.h"
#include "drover/rl/envs/environments.h"

namespace drover {

/// Of one actor, or of one rank that evaluates. `launch` makes each resumed run play new episodes.
rl::EnvironmentOptions environment_options(const Config& config, int actor, std::int64_t launch,
                                           std::stop_token stop);

/// `config`, with every `auto` that depends on the environment settled, in its settings too.
Config suit_to(const Config& config, const rl::Spaces& spaces);

}  // namespace drover
