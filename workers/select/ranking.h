#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "drover/workers/select/client.h"

namespace drover {

// Ranking without sorting. Over a million clients, even std::nth_element is too slow to run on all
// of them, as it mispredicts every other branch; these leave it only the few that can matter.

struct WeightedClient {
  ClientId client = 0;
  double weight = 0;
};

/// Moves the `count` heaviest to the front, the least of them last, and returns them. Ties go to
/// the lower id.
std::span<WeightedClient> gather_best(std::span<WeightedClient> clients, std::size_t count);

/// The same clients, in order.
std::vector<ClientId> best_of(std::vector<WeightedClient> clients, std::size_t count);

/// What would be at `position` if `values` were sorted. None may be negative. They are used up.
double sorted_at(std::vector<double>& values, std::size_t position);

}  // namespace drover
