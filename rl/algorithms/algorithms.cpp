#include "drover/rl/algorithms/algorithms.h"

namespace drover::rl {

const Registry<Algorithm>& algorithms() {
  static const Registry<Algorithm> registry("algorithm", {{"impala", impala()},
                                                          {"appo", appo()},
                                                          {"ppo", ppo()},
                                                          {"a3c", a3c()},
                                                          {"dqn", dqn()},
                                                          {"es", evolution_strategies()}});
  return registry;
}

}  // namespace drover::rl
