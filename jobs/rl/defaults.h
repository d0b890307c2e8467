#pragma once

#include "drover/jobs/rl/impala_config.h"
#include "drover/rl/envs/environments.h"

namespace drover {

/// `config`, with every `auto` that depends on the environment settled, in its settings too.
ImpalaConfig suit_to(const ImpalaConfig& config, const rl::Spaces& spaces);

}  // namespace drover
