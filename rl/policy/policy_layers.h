#pragma once

#include <memory>
#include <string>
#include <vector>

#include "drover/workers/nn/architecture.h"

/// The layers that a policy has beside those that its user names. Each function appends one.
namespace drover::rl {

/// Holds the inputs' means, and then the inverses of their deviations, as the model's buffers.
void add_normalisation(Architecture& net);

/// Outputs that are learnt, and depend on nothing.
void add_constants(Architecture& net, std::size_t count, float start);

struct Branch {
  Architecture net;
  std::size_t first_column = 0;  ///< It reads as many as `net.input` has.
};

/// Networks side by side, whose outputs follow one another.
void add_branches(Architecture& net, const std::vector<Branch>& branches);

}  // namespace drover::rl
