#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <stop_token>
#include <vector>

#include "drover/core/stopwatch.h"
#include "drover/ps/client/client.h"
#include "drover/rl/actor_learner/algorithm.h"
#include "drover/rl/actor_learner/budget.h"
#include "drover/rl/actor_learner/protocol.h"
#include "drover/rl/actor_learner/pusher.h"
#include "drover/rl/policy/statistics.h"
#include "drover/workers/slowdown.h"

namespace drover::rl {

/// Plays environments with the latest weights, and sends what happened to whichever learner asked
/// first; or, with no learners, pushes its own gradient. Make it on the service thread, and `run`
/// it in a task.
class Actor final : Role {
 public:
  struct Options {
    Client::Options client;  ///< Its worker is this actor's number.
    Algorithm algorithm;
    Setup setup;
    Seconds report_period;
    std::vector<double> epsilons;  ///< As in EnvRunner.
    bool keeps_statistics = false;
    /// If a batch would wait for the credits that it holds, it declines them while it rests.
    bool declines = false;
    Budget budget;
    std::size_t evaluation_episodes = 0;
    std::function<std::unique_ptr<Environments>()> make_lone_environment;  ///< For those.
    std::vector<Slowdown> slowdowns;
    std::stop_source retired;  ///< It signals this, to end a step that is taking long.
  };

  /// `window` holds one copy of the weights, and then a gradient if it pushes. The device decides
  /// for all the environments at once.
  Actor(Node& node, Device& device, std::unique_ptr<Environments> environments,
        std::span<float> window, Options options);

  /// Until the coordinator retires it. If the environments fail, it tells the coordinator why.
  void run();

 private:
  void handle(Message message) override;
  template <class Predicate>
  bool wait_until(Predicate ready);
  void play_for(Seconds seconds);
  void set_resting(bool resting);
  void decline_credits();
  void pull();
  void take_normalisation();
  Payload collect();
  void step(ConstFloats weights);
  void push(const Payload& rollout);
  void evaluate();
  void report(bool resting);

  Node& node_;
  Options options_;
  std::unique_ptr<Environments> environments_, lone_environment_;
  Device& device_;
  Mirror<float> weights_;
  Client client_;
  std::span<float> gradient_;
  // These are made in the task, for they may be slow.
  std::unique_ptr<EnvRunner> runner_, evaluator_;
  std::unique_ptr<Collector> collector_;
  std::unique_ptr<Pusher> pusher_;

  std::vector<float> buffers_;
  Statistics untold_;
  double steps_told_ = 0;
  std::vector<double> returns_;  // Discounted, since each environment's episode began.

  Brake brake_;
  Stopwatch stopwatch_;
  wire::ActorReport report_{};
  std::vector<wire::LearnerReport::Lesson> lessons_;
  Seconds last_report_ = 0;

  std::mutex mutex_;  // Guards what the service thread takes in.
  std::optional<Seconds> leave_;
  Queue<int> credits_;  // The learners' ranks.
  bool resting_ = true;
  std::set<int> declined_;  // Likewise.
  std::optional<Message> normalisation_;
  bool evaluation_due_ = false;

  Bell bell_;
  std::stop_callback<std::function<void()>> on_failure_;
  Node::Hosting hosting_;
};

}  // namespace drover::rl
