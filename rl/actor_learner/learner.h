#pragma once

#include <memory>
#include <vector>

#include "drover/core/stopwatch.h"
#include "drover/ps/client/publisher.h"
#include "drover/rl/actor_learner/algorithm.h"
#include "drover/rl/actor_learner/budget.h"
#include "drover/rl/actor_learner/credits.h"
#include "drover/rl/actor_learner/protocol.h"
#include "drover/workers/dense/replica.h"
#include "drover/workers/slowdown.h"

namespace drover::rl {

/// Learns from actors' rollouts, in step with the other learners, and publishes the weights. Make
/// it on the service thread, and `run` it in a task.
class Learner final : Updater {
 public:
  struct Options {
    int number;
    std::vector<int> learner_ranks;
    std::vector<int> actor_ranks;
    Algorithm algorithm;
    Setup setup;
    std::size_t credits;  ///< For each actor.
    std::int64_t max_lag;
    Learning learning;
    Sharding sharding;
    Budget budget;
    Seconds report_period;
    Seconds patience;
    double slowdown = 1;
  };

  /// `window` holds a gradient and a copy of the weights. `group` is null for a lone learner.
  Learner(Node& node, Device& device, std::span<float> window, std::unique_ptr<Collective> group,
          Options options);

  /// Until the coordinator releases it.
  void run();

 private:
  bool leads() const { return options_.number == 0; }
  bool on_policy() const { return options_.algorithm.flow == Flow::on_policy; }
  Progress progress() const { return replica_.shard().progress(); }

  void begin();
  void train();
  bool gather();
  void wait_for_rollouts();
  void take_from_queue();
  bool agree();
  void learn();
  ConstFloats weights() const override { return replica_.shard().weights(); }
  void update(const std::function<void(Floats, const Sequential::Finished&)>& write) override;
  void tally(std::span<const Losses<float>> losses);

  bool receive(Seconds deadline);
  void obey(Message message);
  int known_actor(std::int64_t number) const;
  template <class Order>
  void tell_others(const Order& order);
  void report();

  Node& node_;
  Device& device_;
  Options options_;
  Mailbox mailbox_;
  Publisher publisher_;
  Credits credits_;
  Brake brake_;
  Stopwatch stopwatch_;

  Queue<Message> queue_;
  std::size_t used_ = 0;   // Trajectories of the first in the queue.
  std::size_t ready_ = 0;  // The other learners that are.
  bool begun_ = false, go_ = false, halted_ = false, released_ = false;

  Seconds usual_wait_ = 1;  // For half of a batch, which slow actors do not hold up.
  Seconds overdue_ = 0;
  std::size_t awaited_ = 0;  // Rollouts that have been asked for.

  struct Part {
    wire::LearnerReport::Lesson lesson;
    std::size_t trajectories;
  };
  std::vector<Part> in_batch_;
  wire::LearnerReport report_{};
  std::vector<wire::LearnerReport::Lesson> lessons_;
  Seconds last_report_ = 0;

  std::unique_ptr<Lane> lane_;
  std::int64_t updates_per_batch_;
  std::unique_ptr<Trainer> trainer_;
  Buckets buckets_;
  Replica replica_;  // Last, so that its collective ends first.
};

}  // namespace drover::rl
