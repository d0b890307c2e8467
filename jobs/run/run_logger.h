#pragma once

#include <deque>
#include <optional>
#include <string>

#include "drover/jobs/metrics/push_logger.h"
#include "drover/jobs/run/run_plan.h"

namespace drover {

/// The metrics of a script's run, with the figures that it logs in the table `log`.
class RunLogger final : public PushLogger {
 public:
  RunLogger(const RunPlan& plan, Clock& clock, Console& console, const Manifest& start,
            const StoredMetrics& metrics);

  /// The job's place in its batches, and how much of the run that is, if its length is known.
  void note_position(double epochs, std::optional<double> done);
  /// A push that has been applied.
  void note_push(const wire::Report& report, double lr, Progress progress);
  /// From a JSON object. Those of one step share a row, which has the mean of each. Returns them.
  Figures note_logged(const std::string& json);

  /// All but the status, the wall time and the restarts.
  Summary summary() const;

 private:
  Row position() const override { return {{"epoch", epochs_}}; }
  double lr_after(Progress /*progress*/) const override { return lr_; }
  void show_rate() override;
  double recent_loss() const;

  const RunPlan& plan_;
  double epochs_ = 0;
  std::optional<double> done_;
  std::optional<double> done_at_launch_;
  double lr_ = 0;
  std::deque<Score> recent_;
  Figures latest_;
  std::int64_t logged_step_ = -1;
  std::map<std::string, std::pair<double, double>> sums_;  // And counts, at that step.
};

}  // namespace drover
