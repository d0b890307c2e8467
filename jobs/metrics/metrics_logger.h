#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "drover/core/clock.h"
#include "drover/core/immovable.h"
#include "drover/jobs/metrics/metrics_table.h"
#include "drover/jobs/metrics/selection_record.h"
#include "drover/jobs/runtime/console.h"
#include "drover/optim/schedule.h"

namespace drover {

/// Turns what ranks report into the tables of metrics and the lines on the console. It keeps the
/// time and decides when a row ends; each kind of job says what goes into one.
class MetricsLogger : Immovable {
 public:
  /// Where a launch begins.
  struct Start {
    Progress progress;
    Seconds train_seconds = 0;
    const StoredMetrics& metrics;
  };

  virtual ~MetricsLogger() = default;

  /// Training time runs between these two, and stands still otherwise.
  void resume() { resumed_at_ = clock_.now(); }
  void pause();
  Seconds train_seconds() const;

  Progress progress() const { return progress_; }
  const std::vector<MetricsTable>& tables() const { return tables_; }
  void note_selected(const Selected& selected) { table("selection").append(selected.row(when())); }

 protected:
  using Row = std::map<std::string, double>;

  MetricsLogger(Clock& clock, Console& console, std::vector<MetricsTable> tables,
                const Start& start);

  /// Columns that every table has, beside `step` and `seconds`.
  virtual Row position() const = 0;
  /// Appends what was reported since `from`. `row` has the position, `samples` and `duration`.
  virtual void append_row(Row row, Progress from) = 0;
  virtual void append_worker_rows() = 0;

  static double real(std::int64_t count) { return static_cast<double>(count); }
  MetricsTable& table(std::string_view name);
  const MetricsTable& table(std::string_view name) const;
  Row when() const;
  void set_progress(Progress progress) { progress_ = progress; }
  void close_due_rows();
  void close_rows();

  Progress launch_progress() const { return launch_progress_; }
  /// In this launch.
  std::string samples_per_second() const;
  bool wants_progress() const { return console_.wants_progress(clock_.now()); }
  void show_milestone(std::string_view line) { console_.milestone(clock_.now(), line); }
  void show_progress(std::optional<double> done, std::string_view line) {
    console_.show_progress(clock_.now(), done, line);
  }
  /// From the shares of the run that are done now, and were at launch.
  std::string time_left(double done, double done_at_launch) const;

 private:
  void close_row();
  void close_worker_rows();

  Clock& clock_;
  Console& console_;
  std::vector<MetricsTable> tables_;

  Progress launch_progress_;
  Seconds launch_seconds_;
  Progress progress_;
  Seconds seconds_at_pause_;
  std::optional<Seconds> resumed_at_;

  Progress row_start_;
  Seconds row_start_seconds_;
  Seconds worker_rows_start_;
};

}  // namespace drover
