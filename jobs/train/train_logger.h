#pragma once

#include <vector>

#include "drover/jobs/checkpoint/checkpoint.h"
#include "drover/jobs/metrics/metrics_logger.h"
#include "drover/jobs/metrics/summary.h"
#include "drover/jobs/train/plan.h"
#include "drover/workers/orders.h"

namespace drover {

/// The metrics of supervised training.
class TrainLogger final : public MetricsLogger {
 public:
  TrainLogger(const Plan& plan, Clock& clock, Console& console, const Manifest& start,
              const StoredMetrics& metrics);

  /// `pushes` of the report had rows, and they brought the job to `progress`.
  void note(const wire::Report& report, std::int64_t pushes, Progress progress);
  /// For pushes whose reports will never come.
  void note_unreported(Progress progress) { set_progress(progress); }
  void note(const Quality& quality);

  void note_cancelled(const wire::Finished& turn);
  void note_virtual_seconds(Seconds now) { virtual_seconds_ = now; }
  void note_local_steps(std::int64_t steps) { local_steps_ = steps; }

  /// Those since the one that was best by the plan's metric.
  std::int64_t evaluations_since_best() const;
  /// By worker, in this launch.
  const std::vector<Effort>& efforts() const { return efforts_; }
  /// All but the status and the wall time.
  Summary summary() const;

 private:
  /// Reports added up.
  struct Span {
    Score score;
    std::int64_t pushes = 0;
    std::int64_t staleness_sum = 0;
    std::int64_t staleness_max = 0;
    Seconds compute_seconds = 0;
    Seconds wait_seconds = 0;
    Traffic traffic;

    void add(const wire::Report& report, std::int64_t pushes_with_rows);
    double staleness() const;
  };

  Row position() const override;
  void append_row(Row row, Progress from) override;
  void append_worker_rows() override;
  Row row_of(const Span& span) const;
  void show_rate();

  const Plan& plan_;
  Span train_row_;
  std::vector<Span> worker_rows_;
  std::vector<Effort> efforts_;
  std::optional<Seconds> virtual_seconds_;
  std::int64_t local_steps_ = 1;
  Span since_milestone_;
  Quality quality_;
  std::int64_t quality_step_ = -1;
};

}  // namespace drover
