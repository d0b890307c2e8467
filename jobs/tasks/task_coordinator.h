#pragma once

#include <optional>

#include "drover/core/background.h"
#include "drover/jobs/checkpoint/task_folder.h"
#include "drover/jobs/runtime/job_context.h"
#include "drover/jobs/tasks/agent.h"
#include "drover/jobs/tasks/request_handler.h"

namespace drover::tasks {

/// Runs the script on rank 0, and the scheduler for as long as the script lives. It shows the
/// progress, and keeps the run folder.
class TaskCoordinator {
 public:
  /// Opens the run folder, so make it in a task. `agent` is rank 0's own.
  TaskCoordinator(Node& node, const TasksConfig& config, const JobContext& context,
                  const std::vector<HostInfo>& hosts, Agent& agent);

  /// Returns with the other agents dismissed, and the summary on disk. If it throws, so is
  /// `summary`.
  void run(std::optional<Summary>& summary);

 private:
  Status conduct();
  std::map<std::string, std::string> script_variables() const;
  void post(int host, Message message);
  void handle(const Message& message);
  bool report(double done, std::string_view figures);
  void tick();
  void watch_for_deadlock();
  void save();
  TaskRecord record() const;
  Summary summarise(Status status) const;
  Seconds seconds() const { return node_.clock().now() - began_; }

  Node& node_;
  const TasksConfig& config_;
  const JobContext& context_;
  const std::vector<HostInfo>& hosts_;
  Agent& agent_;
  Seconds began_;

  TasksSummary totals_;
  TaskLog log_;
  ProcessPool pool_;
  ObjectTable objects_;
  Scheduler scheduler_;
  RequestHandler requests_;
  std::optional<int> script_status_;

  MetricsTable reports_;
  std::int64_t reports_made_ = 0;
  std::optional<double> share_done_;
  std::size_t next_rung_ = 0;
  bool halted_ = false;  // By a sweep.

  Seconds last_tick_ = 0;
  Seconds last_save_ = 0;
  Seconds last_heard_ = 0;
  std::int64_t ended_at_tick_ = 0;  // Tasks.
  Seconds last_advance_ = 0;
  bool warned_ = false;
  TaskFolder folder_;
  Background writer_;
};

}  // namespace drover::tasks
