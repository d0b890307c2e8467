#pragma once

#include <memory>
#include <mutex>
#include <stop_token>
#include <vector>

#include "drover/core/stopwatch.h"
#include "drover/ps/client/client.h"
#include "drover/rl/actor_learner/protocol.h"
#include "drover/rl/actor_learner/rollout.h"
#include "drover/rl/policy/env_runner.h"
#include "drover/workers/slowdown.h"

namespace drover::rl {

/// Plays environments with the latest weights, and sends what happened to whichever learner asked
/// first. Make it on the service thread, and `run` it in a task.
class Actor final : Role {
 public:
  struct Options {
    Client::Options client;  ///< Its worker is this actor's number.

    Rollout::Form form;
    EnvRunner::Options runner;
    Seconds report_period;
    std::vector<Slowdown> slowdowns;
    std::stop_source retired;  ///< It signals this, to end a step that is taking long.
  };

  /// `window` holds one copy of the weights. The device decides for all the environments at once.
  Actor(Node& node, Device& device, std::unique_ptr<Environments> environments,
        std::span<float> window, Options options);

  /// Until the coordinator retires it. If the environments fail, it tells the coordinator why.
  void run();

 private:
  void handle(Message message) override;
  template <class Predicate>
  bool wait_until(Predicate ready);

  void play_for(EnvRunner& runner, Seconds seconds);

  Payload unroll(EnvRunner& runner);
  void report(EnvRunner& runner, bool resting);

  Node& node_;
  Options options_;
  std::unique_ptr<Environments> environments_;
  Device& device_;
  Mirror<float> weights_;

  Client client_;
  Brake brake_;
  Stopwatch stopwatch_;
  wire::ActorReport report_{};
  Seconds last_report_ = 0;

  std::mutex mutex_;  // Guards what the service thread takes in.
  std::optional<Seconds> leave_;
  Queue<int> credits_;  // The learners' ranks.

  Bell bell_;
  std::stop_callback<std::function<void()>> on_failure_;
  Node::Hosting hosting_;
};

}  // namespace drover::rl
