// A3C (Mnih et al., 2016): each actor pushes the gradient of its own rollout.
#include "drover/rl/algorithms/a3c/n_step_return.h"
#include "drover/rl/algorithms/algorithms.h"
#include "drover/rl/algorithms/trajectory_trainer.h"

namespace drover::rl {

Algorithm a3c() {
  using A3c = ActorCriticTrainer<NStepReturn<float>>;
  return {.loss = "n-step actor-critic",
          .flow = Flow::gradients,
          .defaults = [](const Spaces& spaces) -> Defaults {
            return {{"unroll", "20"},
                    {"lr", spaces.frame.is_image || spaces.numbers() > 0 ? "0.0005" : "0.001"},
                    {"clip-norm", "40"},
                    {"baseline-cost", "0.5"},
                    {"entropy-cost", spaces.numbers() > 0 ? "0" : "0.01"}};
          },
          .cost = A3c::cost,
          .make_trainer = [](Device& device, const Setup& setup) -> std::unique_ptr<Trainer> {
            return std::make_unique<A3c>(device, setup, NStepReturn<float>{setup.settings.gamma});
          }};
}

}  // namespace drover::rl
