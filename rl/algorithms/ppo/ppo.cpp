// PPO (Schulman et al., 2017): several passes over each batch of fresh rollouts.
#include "drover/rl/algorithms/algorithms.h"
#include "drover/rl/algorithms/ppo/clipped_trainer.h"
#include "drover/rl/algorithms/ppo/gae.h"

namespace drover::rl {
namespace {

Defaults ppo_defaults(const Spaces& spaces) {
  Defaults usual{{"unroll", "32"},        {"batch", "16"},
                 {"epochs", "10"},        {"minibatch", "128"},
                 {"lr", "0.001"},         {"epsilon", "1e-5"},
                 {"clip-norm", "0.5"},    {"clip-range", "0.2"},
                 {"lambda", "0.95"},      {"entropy-cost", spaces.numbers() > 0 ? "0" : "0.01"},
                 {"baseline-cost", "0.5"}};
  if (spaces.has_pixels()) return overriding(usual, {{"epochs", "3"}, {"lr", "0.0005"}});
  if (spaces.numbers() > 1) {  // The gradient's noise grows with the numbers in an action.
    return overriding(usual, {{"unroll", "128"}, {"lr", "0.0005"}, {"initial-deviation", "0.6"}});
  }
  return usual;
}

}  // namespace

Algorithm ppo() {
  return {.loss = "ppo",
          .flow = Flow::on_policy,
          .defaults = ppo_defaults,
          .cost = ClippedTrainer::cost,
          .make_trainer = [](Device& device, const Setup& setup) -> std::unique_ptr<Trainer> {
            return std::make_unique<ClippedTrainer>(
                device, setup, Gae<float>{setup.settings.gamma, setup.settings.lambda});
          }};
}

}  // namespace drover::rl
