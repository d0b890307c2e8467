#pragma once

#include <cstdint>
#include <optional>

#include "drover/ps/mailbox.h"
#include "drover/workers/learner.h"

namespace drover {

/// The training loop. Make it on the service thread, and `run` it in a task.
class Worker {
 public:
  Worker(Node& node, Learner& learner, int number, Seconds report_period);

  /// Follows the coordinator's orders until it is dismissed.
  void run();

 private:
  void evaluate(wire::Evaluate::Rows rows);
  void train();
  void await();
  void report();

  Node& node_;
  Learner& learner_;
  int number_;
  Seconds report_period_;
  Mailbox orders_;

  wire::Grant grant_{};
  std::int64_t pushes_ = 0;
  std::int64_t batches_ = 0;
  wire::Report report_{};
  Seconds report_start_ = 0;
  std::optional<Error> fault_;
};

}  // namespace drover
