#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "drover/core/background.h"
#include "drover/jobs/checkpoint/out_folder.h"
#include "drover/jobs/metrics/sweep_record.h"
#include "drover/jobs/runtime/console.h"
#include "drover/jobs/sweep/asha.h"
#include "drover/jobs/sweep/protocol.h"
#include "drover/jobs/sweep/sweep_config.h"
#include "drover/ps/net/node.h"

namespace drover {

/// Runs a sweep from rank 0: hands trials to idle groups, rules on them at each rung, and keeps the
/// sweep's folder.
class TrialScheduler final : public Role {
 public:
  struct Ending {
    Status status;
    std::string summary;
    std::optional<Error> error;  ///< If it failed.
  };

  /// Claims --out, and finds there any sweep to resume. It blocks, so make it in a task.
  TrialScheduler(Node& node, Console& console, const SweepConfig& config,
                 std::optional<SweepRecord> asked, std::vector<std::vector<int>> groups);

  const SweepRecord& record() const { return record_; }

  /// Sets the groups to work. They are sent wire::EndSweep once all are idle for good.
  void begin();
  void handle(Message message) override;
  /// Saves any news in the background, if it is time. Call it often, on the service thread.
  void save();

  /// Writes the results. It blocks, so this rank must be running no trial.
  Ending conclude();

 private:
  void adopt(std::optional<SweepRecord> asked);
  void open_folder();
  /// Those of the sweep that is in the folder now.
  OutFolder::Paths trial_folders() const;
  OutFolder::Paths files() const;

  void employ_idle_groups();
  void release(const Asha::Released& trials);
  void end_trial(const wire::TrialEnded& ended, Standing standing);
  void announce(std::size_t trial) const;
  std::optional<Error> failure() const;
  void write_results(const std::string& summary) const;

  Node& node_;
  Console& console_;
  const SweepConfig& config_;
  std::vector<std::vector<int>> groups_;
  Seconds launched_;
  OutFolder folder_;
  SweepRecord record_;
  bool resumed_ = false;
  std::optional<Asha> asha_;
  std::deque<std::size_t> waiting_;
  std::map<std::size_t, bool> running_;  // For each such trial, whether it was told to halt.
  std::deque<std::size_t> idle_groups_;
  std::size_t refused_ = 0;                // Trials that failed for their flags or their input.
  std::optional<std::string> disk_fault_;  // After the first, no trial is begun.
  bool unsaved_ = false;
  std::atomic<Seconds> next_save_ = 0;
  Background writer_;
};

}  // namespace drover
