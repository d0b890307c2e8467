#pragma once

#include "drover/workers/data/peers.h"
#include "drover/workers/data/problem.h"

namespace drover {

/// How often a row's nearest neighbour has another class; or half the squared difference of their
/// targets, over the targets' variance. Whatever the model, that bounds what no model can fit.
///
/// The peers pool a sample that does not depend on who holds which row. It is 0 unless the rows are
/// a small table.
double estimate_noise(const Dataset& data, Goal goal, Peers& peers);

}  // namespace drover
