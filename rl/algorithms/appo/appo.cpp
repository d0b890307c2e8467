// APPO, as in Sample Factory (Petrenko et al., 2020): PPO's loss on V-trace's advantages, while the
// actors play on.
#include "drover/rl/algorithms/algorithms.h"
#include "drover/rl/algorithms/impala/vtrace.h"
#include "drover/rl/algorithms/ppo/clipped_trainer.h"

namespace drover::rl {

Algorithm appo() {
  return {.loss = "appo",
          .flow = Flow::streaming,
          .defaults =
              [](const Spaces& spaces) {
                return overriding(ppo().defaults(spaces),
                                  {{"epochs", "2"}, {"rho-bar", "1"}, {"c-bar", "1"}});
              },
          .cost = ClippedTrainer::cost,
          .make_trainer = [](Device& device, const Setup& setup) -> std::unique_ptr<Trainer> {
            const Hyperparameters& h = setup.settings;
            return std::make_unique<ClippedTrainer>(
                device, setup, Vtrace<float>{h.gamma, h.rho_bar, h.c_bar, h.rho_bar, h.lambda});
          }};
}

}  // namespace drover::rl
