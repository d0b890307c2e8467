#pragma once

#include "drover/jobs/rl/rl_config.h"
#include "drover/rl/envs/environments.h"

namespace drover {

/// `config`, with every `auto` that depends on the environment settled, in its settings too.
RlConfig suit_to(const RlConfig& config, const rl::Spaces& spaces);

}  // namespace drover
