#include "drover/rl/actor_learner/pusher.h"

#include <utility>

namespace drover::rl {

Pusher::Pusher(Device& device, std::unique_ptr<Trainer> trainer, const Mirror<float>& weights,
               std::span<float> window)
    : device_(device),
      lane_(device.lane()),
      trainer_(std::move(trainer)),
      weights_(weights),
      gradient_(device, window) {}

wire::LearnerReport::Lesson Pusher::differentiate(std::span<std::byte> rollout) {
  wire::LearnerReport::Lesson lesson{.steps = trainer_->add(rollout, {0, trainer_->room()})};
  trainer_->learn(*this, *lane_);
  lane_->finish();
  for (const Losses<float>& losses : trainer_->conclude()) lesson.add(losses);
  squared_norm_ = device_.squared_norm(gradient_.on_device());
  gradient_.download();
  return lesson;
}

std::int64_t Pusher::push(Client& client, std::int64_t steps) {
  const std::int64_t staleness =
      client.wait(client.push(gradient_.host(), {steps, squared_norm_}, weights_.host()));
  weights_.upload();
  return staleness;
}

}  // namespace drover::rl
