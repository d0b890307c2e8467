#include <algorithm>

#include "drover/rl/actor_learner/algorithm.h"

namespace drover::rl {
namespace {

class RolloutCollector final : public Collector {
 public:
  explicit RolloutCollector(Rollout::Form form) : form_(std::move(form)) {}

  std::size_t most_bytes() const override { return form_.bytes(form_.transitions()); }

  std::size_t collect(EnvRunner& runner, const Step& step, ConstFloats weights,
                      std::span<std::byte> message) override {
    const Rollout rollout(form_, message);
    const std::size_t stack = form_.spaces.stack;
    const std::size_t action_size = form_.spaces.action_size();
    const std::size_t frame_bytes = form_.spaces.frame_bytes();
    const auto keep_frame = [&](std::size_t trajectory, std::size_t index, std::size_t place) {
      std::ranges::copy(runner.frame(trajectory, index),
                        &rollout.frames[(trajectory * form_.frames_each() + place) * frame_bytes]);
    };
    for (std::size_t i = 0; i < form_.trajectories; ++i) {
      for (std::size_t age = 0; age < stack; ++age) keep_frame(i, age, age);
      std::ranges::copy(runner.state(i), rollout.states.subspan(i * form_.state_size).begin());
    }

    std::size_t finals = 0;
    for (std::size_t t = 0; t < form_.steps; ++t) {
      step(weights);
      for (std::size_t i = 0; i < form_.trajectories; ++i) {
        const auto transition = static_cast<std::uint32_t>(i * form_.steps + t);
        std::copy_n(&runner.actions()[i * action_size], action_size,
                    &rollout.actions[transition * action_size]);
        rollout.log_mus[transition] = runner.log_probabilities()[i];
        rollout.rewards[transition] = runner.rewards()[i];
        rollout.endings[transition] = runner.endings()[i];
        keep_frame(i, stack - 1, stack + t);
        if (runner.endings()[i] != Ending::truncated) continue;
        rollout.set_final(
            finals++, {transition, runner.final_frame(i), std::as_bytes(runner.final_state(i))});
      }
    }
    return form_.bytes(finals);
  }

 private:
  Rollout::Form form_;
};

}  // namespace

std::unique_ptr<Collector> make_rollout_collector(Device& /*device*/, const Setup& setup) {
  return std::make_unique<RolloutCollector>(setup.rollout);
}

}  // namespace drover::rl
