#pragma once

#include "drover/jobs/rl/rl_config.h"
#include "drover/rl/envs/environments.h"

namespace drover {

/// `config`, with every `auto` that depends on the environment settled, in its settings too.
/// It refuses an algorithm that cannot take the spaces, and flags that are for other algorithms.
RlConfig suit_to(const RlConfig& config, const rl::Spaces& spaces, int actors);

}  // namespace drover
