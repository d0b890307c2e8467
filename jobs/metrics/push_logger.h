#pragma once

#include <vector>

#include "drover/jobs/metrics/metrics_logger.h"
#include "drover/jobs/metrics/summary.h"
#include "drover/ps/net/transport.h"
#include "drover/workers/orders.h"

namespace drover {

/// The metrics of a job whose workers push: the tables `train` and `workers`.
class PushLogger : public MetricsLogger {
 public:
  /// The columns `step`, `seconds` and `epoch`.
  static std::vector<Column> when_columns();
  /// Those two tables, which begin with the columns `when`.
  static std::vector<MetricsTable> push_tables(const std::vector<Column>& when,
                                               std::size_t max_rows, std::size_t workers);

  /// `pushes` of the report had rows, and they brought the job to `progress`.
  void note(const wire::Report& report, std::int64_t pushes, Progress progress);
  void note_cancelled(const wire::Finished& turn);
  /// For the reports that follow.
  void note_local_steps(std::int64_t steps) { local_steps_ = steps; }

  /// In this launch. `ranks` are the workers'.
  std::vector<Straggler> stragglers(const std::vector<int>& ranks,
                                    const std::vector<Location>& locations) const;

 protected:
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

  PushLogger(Clock& clock, Console& console, std::vector<MetricsTable> tables, const Start& start,
             int workers);

  /// The step size of the update that follows `progress`.
  virtual double lr_after(Progress progress) const = 0;
  virtual void show_rate() = 0;

  /// With the progress, the times and the totals of the table `train`.
  Summary totals() const;

  Span since_milestone_;

 private:
  void append_row(Row row, Progress from) override;
  void append_worker_rows() override;
  Row row_of(const Span& span) const;

  Span train_row_;
  std::vector<Span> worker_rows_;
  std::vector<Effort> efforts_;
  Seconds earlier_seconds_;
  std::int64_t local_steps_ = 1;
};

}  // namespace drover
