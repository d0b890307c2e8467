#include "drover/rl/algorithms/algorithms.h"

#include "drover/rl/algorithms/impala/impala_loss.h"

namespace drover::rl {

const Registry<Objective::Loss>& algorithms() {
  static const Registry<Objective::Loss> registry("algorithm", {{"impala", impala_loss}});
  return registry;
}

}  // namespace drover::rl
