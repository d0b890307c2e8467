#pragma once

#include <memory>

#include "drover/ps/client/client.h"
#include "drover/rl/actor_learner/algorithm.h"
#include "drover/rl/actor_learner/protocol.h"

namespace drover::rl {

/// Lets an actor learn from its own rollouts: it pushes each one's gradient to the servers.
class Pusher final : Updater {
 public:
  /// `window` holds one gradient.
  Pusher(Device& device, std::unique_ptr<Trainer> trainer, const Mirror<float>& weights,
         std::span<float> window);

  Trainer& trainer() { return *trainer_; }

  /// Returns the steps and their losses.
  wire::LearnerReport::Lesson differentiate(std::span<std::byte> rollout);
  /// Leaves the latest weights in their place, and returns the push's staleness.
  std::int64_t push(Client& client, std::int64_t steps);

 private:
  ConstFloats weights() const override { return weights_.on_device(); }
  void update(const std::function<void(Floats, const Sequential::Finished&)>& write) override {
    write(gradient_.on_device(), {});
  }

  Device& device_;
  std::unique_ptr<Lane> lane_;
  std::unique_ptr<Trainer> trainer_;
  const Mirror<float>& weights_;
  Mirror<float> gradient_;
  double squared_norm_ = 0;
};

}  // namespace drover::rl
