#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "drover/core/random.h"
#include "drover/workers/select/ranking.h"

namespace drover {

// Both draws are without replacement, and return min(count, pool size) in the order drawn.

std::vector<ClientId> draw_uniformly(std::vector<ClientId> pool, std::size_t count, Random& random);

/// Each draw goes by weight among those left. Weights count as at least 1e-12, so that a pool of
/// zeros can be drawn from. The order of the pool, which differs between libraries, has no effect.
std::vector<ClientId> draw_by_weight(std::span<const WeightedClient> pool, std::size_t count,
                                     Random& random);

}  // namespace drover
