#pragma once

#include "drover/core/registry.h"
#include "drover/rl/actor_learner/objective.h"

namespace drover::rl {

/// The algorithms that learn from actors' latest trajectories, by their losses.
const Registry<Objective::Loss>& algorithms();

}  // namespace drover::rl
