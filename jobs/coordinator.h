#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "drover/jobs/archive/archive.h"
#include "drover/jobs/console.h"
#include "drover/jobs/dispatch/dispatcher.h"
#include "drover/jobs/evaluator.h"
#include "drover/jobs/journal.h"
#include "drover/jobs/keeper.h"
#include "drover/jobs/plan.h"
#include "drover/jobs/starting_point.h"
#include "drover/jobs/switchboard.h"
#include "drover/optim/local_step_control.h"

namespace drover {

/// Directs a job from rank 0: has a dispatcher run the workers, and between runs evaluates, saves
/// and decides to stop. Make it on the service thread, and `run` it in a task.
class Coordinator {
 public:
  /// `launched` is when this launch began, on the node's clock.
  Coordinator(Node& node, const Plan& plan, StartingPoint start, Console& console,
              Seconds launched);

  /// Writes the first checkpoint.
  void open_folder();
  /// Returns with the workers dismissed, and the checkpoint, metrics and summary on disk.
  Summary run();
  /// After `run` has thrown: writes the metrics and the summary, and leaves the checkpoint alone.
  Summary record_failure(const Error& error);

 private:
  std::unique_ptr<Dispatcher> make_dispatcher();
  Progress progress() const { return dispatcher_->progress(); }
  Status train();
  void advance(Milestone limit);

  void review_rounds(LocalStepControl& control);
  void set_local_steps(std::int64_t steps);

  bool must_pause();

  Quality evaluate(bool training_rows_too);
  bool meets_target(const Quality& quality) const;

  void save();

  Summary summarise(Status status) const;

  Node& node_;

  const Plan& plan_;
  const Config& config_;
  Console& console_;
  StartingPoint start_;

  Switchboard switchboard_;
  std::unique_ptr<Archive> archive_;
  Evaluator evaluator_;
  Journal journal_;
  std::unique_ptr<Dispatcher> dispatcher_;

  Keeper keeper_;
};

}  // namespace drover
