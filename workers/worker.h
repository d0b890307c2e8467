#pragma once

#include <optional>
#include <vector>

#include "drover/ps/net/mailbox.h"
#include "drover/workers/orders.h"
#include "drover/workers/pending_updates.h"
#include "drover/workers/slowdown.h"
#include "drover/workers/trainer.h"

namespace drover {

/// The training loop. Make it on the service thread, and `run` it in a task.
class Worker {
 public:
  struct Options {
    int number;
    Seconds report_period;
    bool grouped = false;
    std::vector<Slowdown> slowdowns;
    PendingUpdates* pending = nullptr;  ///< If it hosts logical clients.
    /// Replaces the learner with one that also has a part of these workers' rows.
    std::function<Trainer&(std::span<const int> lost)> take_over;
  };

  Worker(Node& node, Trainer& trainer, Options options);

  /// Follows the coordinator's orders until it is dismissed.
  void run();

 private:
  void obey(const Message& order);
  void evaluate(wire::Evaluate::Rows rows);
  void train();
  void take_turn(const wire::Turn& turn);
  void deliver(const wire::Deliver& order);
  void push(bool more);
  void await();
  void report();

  Node& node_;
  Clock& clock_;
  Trainer* trainer_;
  Options options_;
  Mailbox orders_;
  Brake brake_;
  bool started_ = false;
  wire::Grant grant_{};
  std::optional<Message> verdict_;  // On the turn in progress, if that came early.
  std::int64_t pushes_ = 0;
  std::int64_t batches_ = 0;
  wire::Report report_{};
  Seconds report_start_ = 0;
  std::optional<Error> fault_;
};

}  // namespace drover
