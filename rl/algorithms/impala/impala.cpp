// IMPALA (Espeholt et al., 2018): one update from each batch, corrected by V-trace.
#include "drover/rl/algorithms/algorithms.h"
#include "drover/rl/algorithms/impala/vtrace.h"
#include "drover/rl/algorithms/trajectory_trainer.h"

namespace drover::rl {

Algorithm impala() {
  using Impala = ActorCriticTrainer<Vtrace<float>>;
  return {.loss = "vtrace",
          .flow = Flow::streaming,
          .defaults = [](const Spaces& spaces) -> Defaults {
            const bool image = spaces.frame.is_image;
            return {{"unroll", "20"},
                    {"batch", image ? "8" : "32"},
                    {"lr", image || spaces.numbers() > 0 ? "0.001" : "0.003"},
                    {"clip-norm", "40"},
                    {"env-steps", image ? "10000000" : "2000000"},
                    {"baseline-cost", "0.5"},
                    {"entropy-cost", spaces.numbers() > 0 ? "0" : "0.01"},
                    {"rho-bar", "1"},
                    {"c-bar", "1"},
                    {"lambda", "1"}};
          },
          .cost = Impala::cost,
          .make_trainer = [](Device& device, const Setup& setup) -> std::unique_ptr<Trainer> {
            const Hyperparameters& h = setup.settings;
            return std::make_unique<Impala>(
                device, setup, Vtrace<float>{h.gamma, h.rho_bar, h.c_bar, h.rho_bar, h.lambda});
          }};
}

}  // namespace drover::rl
