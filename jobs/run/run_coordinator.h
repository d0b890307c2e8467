#pragma once

#include <optional>
#include <string>
#include <vector>

#include "drover/jobs/lifecycle/training_job.h"
#include "drover/jobs/run/module_archive.h"
#include "drover/jobs/run/script_dispatcher.h"
#include "drover/ps/net/mailbox.h"

namespace drover {

/// Directs the run of a script from rank 0: saves, restarts scripts that crash, and ends the job.
class RunCoordinator final : public Coordinator {
 public:
  RunCoordinator(const RunContext& run_context, const RunPlan& plan, StartingPoint start);

  void open_folder() override;
  Summary run() override;
  Summary record_failure(const Error& error) override;

 private:
  Status conduct();
  bool may_go_on();
  void receive();
  void take(const wire::Ended& ended, const std::string& why);
  void restart(int group, const std::string& why);
  Error overdue() const;

  void pause();
  void save(const Figures& figures = {}, bool midway = false);
  void keep_if_best();
  Manifest manifest() const;
  Summary summarise(Status status) const;

  Node& node_;
  const RunPlan& plan_;
  const RunConfig& config_;
  Console& console_;
  Rungs rungs_;
  Metric metric_;
  StartingPoint start_;
  Mailbox mailbox_;
  RunLogger logger_;
  ScriptDispatcher dispatcher_;
  ModuleArchive archive_;
  Seconds last_heard_ = 0;
  std::optional<std::size_t> next_rung_;
  std::optional<Figures> scored_;  // The metric has been logged, and not yet judged.
  std::vector<char> ended_;        // By worker.
  std::vector<int> generations_;   // By group.
  std::int64_t restarts_;
  std::optional<std::string> failure_;
  bool diverged_ = false;
  CheckpointManager checkpoints_;  // Last, for its writer uses the rest.
};

}  // namespace drover
