#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "drover/jobs/checkpoint/checkpoint_manager.h"
#include "drover/jobs/lifecycle/training_job.h"
#include "drover/jobs/train/archive.h"
#include "drover/jobs/train/batch_statistics.h"
#include "drover/jobs/train/clustering.h"
#include "drover/jobs/train/dispatcher.h"
#include "drover/jobs/train/evaluator.h"
#include "drover/jobs/train/train_config.h"
#include "drover/jobs/train/train_logger.h"

namespace drover {

/// Directs a job from rank 0: has a dispatcher run the workers, and between runs evaluates, saves
/// and decides to stop.
class TrainCoordinator final : public Coordinator {
 public:
  TrainCoordinator(const RunContext& run_context, const Plan& plan, StartingPoint start);

  void open_folder() override;

  Summary run() override;

  Summary record_failure(const Error& error) override;

 private:
  using Occasion = Archive::Occasion;

  std::unique_ptr<Dispatcher> make_dispatcher();
  Progress progress() const { return dispatcher_->progress(); }

  Status conduct();
  Status train();
  void advance(Milestone limit);
  void review_rounds(LocalStepControl& control);
  void set_local_steps(std::int64_t steps);
  bool must_pause();

  Quality evaluate(bool training_rows_too);
  bool meets_target(const Quality& quality) const;
  void keep_if_best(const Quality& quality);

  void save(Occasion occasion, const Figures& figures = {});
  Manifest manifest() const;
  Summary summarise(Status status) const;

  void lose(int rank, const std::string& why);
  void take_over();
  void adopt_servers_count(Seconds patience);
  void salvage();

  Node& node_;
  const Plan& plan_;
  const TrainConfig& config_;
  Console& console_;
  Rungs rungs_;
  StartingPoint start_;
  ControlRpc rpc_;
  std::unique_ptr<Archive> archive_;
  Evaluator evaluator_;
  BatchStatistics statistics_;
  TrainLogger logger_;
  std::unique_ptr<Dispatcher> dispatcher_;
  std::optional<Convergence> convergence_;

  std::vector<int> lost_;       // Workers,
  std::size_t taken_over_ = 0;  // and for how many of them others have the rows.
  std::optional<std::string> fatal_loss_;
  CheckpointManager checkpoints_;  // Last, for its writer uses the rest.
};

}  // namespace drover
