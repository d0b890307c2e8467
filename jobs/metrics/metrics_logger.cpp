#include "drover/jobs/metrics/metrics_logger.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "drover/core/text.h"

namespace drover {

MetricsLogger::MetricsLogger(Clock& clock, Console& console, std::vector<MetricsTable> tables,
                             const Start& start)
    : clock_(clock),
      console_(console),
      tables_(std::move(tables)),
      launch_progress_(start.progress),
      launch_seconds_(start.train_seconds),
      progress_(start.progress),
      seconds_at_pause_(start.train_seconds),
      row_start_(start.progress),
      row_start_seconds_(start.train_seconds),
      worker_rows_start_(start.train_seconds) {
  for (MetricsTable& each : tables_) {
    if (start.metrics.contains(each.name())) each.restore(start.metrics.at(each.name()));
  }
}

void MetricsLogger::pause() {
  seconds_at_pause_ = train_seconds();
  resumed_at_.reset();
  close_rows();
}

Seconds MetricsLogger::train_seconds() const {
  return seconds_at_pause_ + (resumed_at_ ? clock_.now() - *resumed_at_ : 0);
}

MetricsTable& MetricsLogger::table(std::string_view name) {
  return tables_.at(std::ranges::find(tables_, name, &MetricsTable::name) - tables_.begin());
}

const MetricsTable& MetricsLogger::table(std::string_view name) const {
  return tables_.at(std::ranges::find(tables_, name, &MetricsTable::name) - tables_.begin());
}

MetricsLogger::Row MetricsLogger::when() const {
  Row row = position();
  row["step"] = real(progress_.steps);
  row["seconds"] = train_seconds();
  return row;
}

void MetricsLogger::close_due_rows() {
  constexpr Seconds kRowPeriod = 0.1;
  constexpr Seconds kWorkerRowPeriod = 5;
  const Seconds seconds = train_seconds();
  if (seconds - row_start_seconds_ >= kRowPeriod) close_row();
  if (seconds - worker_rows_start_ >= kWorkerRowPeriod) close_worker_rows();
}

void MetricsLogger::close_rows() {
  close_row();
  close_worker_rows();
}

void MetricsLogger::close_row() {
  if (progress_.steps <= row_start_.steps) return;
  Row row = when();
  row["samples"] = real(progress_.samples - row_start_.samples);  // Reported or not.
  row["duration"] = row["seconds"] - std::exchange(row_start_seconds_, row["seconds"]);
  append_row(std::move(row), std::exchange(row_start_, progress_));
}

void MetricsLogger::close_worker_rows() {
  worker_rows_start_ = train_seconds();
  append_worker_rows();
}

std::string MetricsLogger::samples_per_second() const {
  const Seconds seconds = train_seconds() - launch_seconds_;
  return format_count(
      seconds > 0 ? std::llround(real(progress_.samples - launch_progress_.samples) / seconds) : 0);
}

std::string MetricsLogger::time_left(double done, double done_at_launch) const {
  return format_duration((train_seconds() - launch_seconds_) * (1 - done) /
                         (done - done_at_launch));
}

}  // namespace drover
