#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <vector>

#include "drover/core/background.h"
#include "drover/jobs/checkpoint/pause_log.h"
#include "drover/jobs/checkpoint/run_folder.h"
#include "drover/jobs/checkpoint/starting_point.h"
#include "drover/jobs/metrics/event_log.h"
#include "drover/jobs/runtime/config.h"
#include "drover/jobs/runtime/rungs.h"
#include "drover/ps/net/node.h"

namespace drover {

/// What a job lends its coordinator.
struct RunContext {
  Node& node;
  Console& console;
  RunFolder& folder;
  Seconds launched;  ///< When this launch began, on the node's clock.
  Rungs rungs;
};

/// On rank 0, before anything else: claims --out, and finds the run to resume, if there is one.
/// That one's parts are still to be verified.
std::optional<StoredRun> claim_run(const RunContext& run_context, const TrainingConfig& config);

/// Keeps a run on disk for its coordinator: knows when to save and when time is up, and writes in
/// the background.
class CheckpointManager {
 public:
  /// `tables` must outlive it.
  CheckpointManager(const RunContext& run_context, const TrainingConfig& config, Metric metric,
                    const Manifest& start, const std::vector<MetricsTable>& tables);

  /// `untrained` writes a new run's first checkpoint. If it throws an InputError, the
  /// folder is as it was.
  void open(const StartingPoint& start, const ModelWriter& untrained);

  /// Begins the wait for the next checkpoint.
  void restart_timer() { last_checkpoint_ = clock_.now(); }
  /// Training stood still for so long, for the checkpoint that was saved last.
  void note_pause(Seconds pause) { pauses_.add(trained_at_save_, pause); }
  bool out_of_time() const;
  bool checkpoint_due();
  /// The time since a checkpoint fell due went to training or evaluation: it is not its cost.
  void restart_wait();
  bool has_saved(std::int64_t step) const { return step == step_saved_ && !checkpoint_gone_; }

  /// Writes a checkpoint, with the metrics as they are now. With figures, it may be the best too.
  void save(Manifest manifest, ModelWriter model, const Figures& figures = {});
  /// Waits for that.
  void finish_writing();
  /// Writes the metrics, if it is time.
  void publish_metrics();

  /// Whether a model with these figures beats best.h5.
  bool is_best(const Figures& figures) const;
  /// The latest checkpoint is the best so far.
  void mark_best(const Figures& figures);
  /// This model is. Early in a run most are, so it is only written along with the next checkpoint.
  void hold_best(const Figures& figures, Manifest manifest, ModelWriter model);

  /// Records a worker or an actor that was given up. If the job goes on, it tells the user.
  void note_loss(int number, int rank, std::int64_t step, bool goes_on);

  /// These two write the metrics and the summary, which they complete.
  Summary conclude(Summary summary);
  Summary record_failure(Summary summary, const Error& error);

 private:
  Seconds wall_seconds() const { return earlier_seconds_ + clock_.now() - launched_; }
  void in_background(std::function<void()> write);
  std::function<void()> linker_of_best(const Figures& figures);
  void replace_best(const History::Best& best,
                    const std::function<void(const std::filesystem::path&)>& write);
  void recall_best();
  void open_events(Progress start);
  void check_writer();
  void secure_folder();
  void write_metrics(const std::vector<MetricsTable>& tables);
  void complete(Summary& summary) const;

  Node& node_;
  Clock& clock_;
  const TrainingConfig& config_;
  Metric metric_;
  Console& console_;
  RunFolder& folder_;
  const RunContext& run_context_;
  const std::vector<MetricsTable>& tables_;
  Seconds launched_;
  Seconds earlier_seconds_;
  Seconds last_checkpoint_ = 0;
  std::optional<Seconds> due_since_;
  Seconds last_delay_ = 0;  // The wait for stragglers, and the snapshot.
  std::atomic<Seconds> last_write_ = 0;
  PauseLog pauses_;
  Seconds trained_at_save_ = 0;
  Seconds last_metrics_;
  Seconds writing_since_ = 0;
  std::int64_t step_saved_;
  std::atomic<std::int64_t> step_on_disk_;
  std::optional<History::Best> best_;
  std::function<void()> write_best_;           // If that is not on disk yet.
  std::atomic<bool> checkpoint_gone_ = false;  // These two, after the folder was removed.
  std::atomic<bool> best_gone_ = false;
  std::vector<LostRank> lost_;
  std::optional<EventLog> events_;  // These two belong to the writer.
  bool metrics_failed_ = false;
  Background writer_;
};

}  // namespace drover
