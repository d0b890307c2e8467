#pragma once

#include <optional>

#include "drover/jobs/checkpoint/checkpoint_manager.h"
#include "drover/jobs/checkpoint/starting_point.h"
#include "drover/jobs/lifecycle/training_job.h"
#include "drover/jobs/rl/actor_scheduler.h"
#include "drover/jobs/rl/normaliser.h"
#include "drover/jobs/rl/rl_config.h"
#include "drover/jobs/rl/rl_logger.h"

namespace drover {

/// A checkpoint's state, or a new run's.
StartingPoint find_starting_point(const RlPlan& plan, const std::optional<StoredRun>& run);

/// Directs reinforcement learning from rank 0: hears the reports, saves the model, and decides to
/// stop. Nothing pauses for it.
class RlCoordinator final : public Coordinator {
 public:
  RlCoordinator(const RunContext& run_context, const RlPlan& plan, StartingPoint start);

  void open_folder() override;
  Summary run() override;
  Summary record_failure(const Error& error) override;

 private:
  /// Part of the model, on the rank that trains it.
  struct Part {
    int rank;
    Range range;
  };

  std::vector<Part> parts() const;
  void load_model();
  std::optional<Status> reason_to_stop();
  bool passes_review();
  void ask_for_evaluation();
  void listen();
  void take(const Message& message);
  void lose(int rank, const std::string& why);
  void follow_reports();
  void ask_for_snapshot();
  void take_image(const wire::Saved& saved, const Payload& image);
  void save();
  ModelWriter writer_of(ModelArrays arrays) const;
  Summary summarise(Status status) const;

  Node& node_;
  const RlPlan& plan_;
  const RlConfig& config_;
  Console& console_;
  Rungs rungs_;
  StartingPoint start_;
  Mailbox mailbox_;
  RlLogger logger_;
  ActorScheduler scheduler_;
  Normaliser normaliser_;
  CheckpointManager checkpoints_;

  Progress reported_;
  std::size_t next_review_ = 0;
  std::size_t loads_due_ = 0;
  int learners_halted_ = 0;
  std::size_t images_due_ = 0;
  ModelArrays snapshot_;
  std::int64_t evaluated_at_;     // In environment steps.
  std::optional<int> evaluator_;  // The actor, while it is at it.
  bool retired_ = false;          // The actors.
  std::optional<Error> breakage_;
  Seconds last_news_;                // Of an update or a rollout.
  std::vector<Seconds> last_heard_;  // From each actor; never, once it is lost.
};

}  // namespace drover
