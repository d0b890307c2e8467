#pragma once

#include "drover/core/registry.h"
#include "drover/rl/actor_learner/algorithm.h"

namespace drover::rl {

// Each has a folder of its own.
Algorithm a3c();
Algorithm appo();
Algorithm dqn();
Algorithm evolution_strategies();
Algorithm impala();
Algorithm ppo();

const Registry<Algorithm>& algorithms();

}  // namespace drover::rl
