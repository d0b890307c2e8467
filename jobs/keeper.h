#pragma once

#include <atomic>
#include <functional>
#include <vector>

#include "drover/core/background.h"
#include "drover/jobs/config.h"
#include "drover/jobs/run/checkpoint.h"
#include "drover/jobs/run/run_folder.h"
#include "drover/jobs/run/summary.h"
#include "drover/ps/node.h"

namespace drover {

/// Keeps a run on disk for its coordinator: knows when to save and when time is up, and writes in
/// the background.
class Keeper {
 public:
  /// `launched` is when this launch began, on the node's clock. `tables` must outlive it.
  Keeper(Node& node, const Config& config, Console& console, Seconds launched,
         const Manifest& start, const std::vector<Table>& tables);

  /// `untrained` is null for a run that is resumed; otherwise it is the first checkpoint. A failure
  /// here is the user's --out, and no training is lost.
  void open(const Manifest& start, const ModelWriter& untrained);

  /// Begins the wait for the next checkpoint.
  void restart_timer() { last_checkpoint_ = clock_.now(); }
  bool out_of_time() const;
  bool checkpoint_due();
  bool has_saved(std::int64_t step) const { return step == step_saved_; }

  /// Writes a checkpoint, with the metrics as they are now.
  void save(Manifest manifest, ModelWriter model);
  /// Waits for that.
  void finish_writing() { writer_.finish(); }
  /// Writes the metrics, if it is time.
  void publish_metrics();

  /// These two write the metrics and the summary, which they complete.
  Summary conclude(Summary summary);
  Summary record_failure(Summary summary, const Error& error);

 private:
  Seconds wall_seconds() const { return earlier_seconds_ + clock_.now() - launched_; }
  void write_metrics(const std::vector<Table>& tables);

  Node& node_;
  Clock& clock_;
  const Config& config_;
  Console& console_;
  const std::vector<Table>& tables_;
  RunFolder folder_;
  Seconds launched_;
  Seconds earlier_seconds_;
  Seconds last_checkpoint_ = 0;
  Seconds last_metrics_;
  bool metrics_failed_ = false;  // Belongs to the writer.
  std::int64_t step_saved_;
  std::atomic<std::int64_t> step_on_disk_;
  Background writer_;  // Owns HDF5 while the job runs.
};

/// On rank 0's service thread: runs a coordinator beside that rank's other tasks, and has it record
/// how the run ended.
template <class Coordinator>
void coordinate(Node& node, Coordinator& coordinator, std::vector<std::function<void()>> tasks,
                Seconds patience, std::optional<Summary>& summary) {
  node.defer_interrupts();
  node.run({[&] { coordinator.open_folder(); }}, patience, "writing to --out");
  tasks.emplace_back([&] { summary = coordinator.run(); });
  try {
    node.run(tasks);
  } catch (const Error& error) {
    if (!summary) node.run({[&] { summary = coordinator.record_failure(error); }});
    throw;
  }
}

}  // namespace drover
