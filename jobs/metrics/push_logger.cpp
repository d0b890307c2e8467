#include "drover/jobs/metrics/push_logger.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace drover {

using namespace columns;

std::vector<Column> PushLogger::when_columns() {
  return {{"step", "updates", kInteger, Merge::last},
          {"seconds", "s", kReal, Merge::last},
          {"epoch", "epochs", kReal, Merge::last}};
}

std::vector<MetricsTable> PushLogger::push_tables(const std::vector<Column>& when,
                                                  std::size_t max_rows, std::size_t workers) {
  std::vector<Column> work = when;
  work.insert(work.end(), {{"samples", "rows", kInteger, Merge::sum},
                           {"pushes", "pushes", kInteger, Merge::sum},
                           {"loss", "loss", kReal, Merge::mean, "samples"},
                           {"staleness", "updates", kReal, Merge::mean, "pushes"},
                           {"staleness_max", "updates", kInteger, Merge::max},
                           {"bytes_pushed", "bytes", kInteger, Merge::sum},
                           {"bytes_pulled", "bytes", kInteger, Merge::sum}});
  std::vector<Column> train = work;
  train.insert(train.end(), {{"lr", "step size", kReal, Merge::last},
                             {"local_steps", "batches", kInteger, Merge::last},
                             {"duration", "s", kReal, Merge::sum},
                             {"samples_per_second", "rows/s", kReal, Merge::mean, "duration"}});
  std::vector<Column> by_worker = work;
  by_worker.insert(by_worker.end(), {{"worker", "worker number", kInteger, Merge::key},
                                     {"compute_seconds", "s", kReal, Merge::sum},
                                     {"wait_seconds", "s", kReal, Merge::sum}});
  return {{"train", train, max_rows}, {"workers", by_worker, std::max(max_rows, 4 * workers)}};
}

void PushLogger::Span::add(const wire::Report& report, std::int64_t pushes_with_rows) {
  score += report.score;
  pushes += pushes_with_rows;
  staleness_sum += report.staleness_sum;
  staleness_max = std::max(staleness_max, report.staleness_max);
  compute_seconds += report.compute_seconds;
  wait_seconds += report.wait_seconds;
  traffic.pushed += report.traffic.pushed;
  traffic.pulled += report.traffic.pulled;
}

double PushLogger::Span::staleness() const {
  return real(staleness_sum) / real(std::max<std::int64_t>(pushes, 1));
}

PushLogger::PushLogger(Clock& clock, Console& console, std::vector<MetricsTable> tables,
                       const Start& start, int workers)
    : MetricsLogger(clock, console, std::move(tables), start),
      worker_rows_(workers),
      efforts_(workers),
      earlier_seconds_(start.train_seconds) {}

void PushLogger::note(const wire::Report& report, std::int64_t pushes, Progress progress) {
  set_progress(progress);
  efforts_.at(report.worker).batches += real(pushes * local_steps_);
  efforts_[report.worker].seconds += report.compute_seconds;
  for (Span* span : {&train_row_, &worker_rows_.at(report.worker), &since_milestone_}) {
    span->add(report, pushes);
  }
  close_due_rows();
  if (wants_progress()) show_rate();
}

MetricsLogger::Row PushLogger::row_of(const Span& span) const {
  Row row{{"samples", real(span.score.rows)},
          {"pushes", real(span.pushes)},
          {"loss", span.score.mean_loss()},
          {"staleness", span.staleness()},
          {"staleness_max", real(span.staleness_max)},
          {"bytes_pushed", real(span.traffic.pushed)},
          {"bytes_pulled", real(span.traffic.pulled)},
          {"local_steps", real(local_steps_)},
          {"compute_seconds", span.compute_seconds},
          {"wait_seconds", span.wait_seconds}};
  row.merge(when());
  return row;
}

void PushLogger::append_row(Row row, Progress from) {
  row.merge(row_of(std::exchange(train_row_, {})));
  row["lr"] = lr_after(from);
  row["samples_per_second"] = row["duration"] > 0 ? row["samples"] / row["duration"] : 0;
  table("train").append(row);
}

void PushLogger::append_worker_rows() {
  for (int worker = 0; worker < std::ssize(worker_rows_); ++worker) {
    if (worker_rows_[worker].pushes == 0) continue;
    Row row = row_of(std::exchange(worker_rows_[worker], {}));
    row["worker"] = worker;
    table("workers").append(row);
  }
}

void PushLogger::note_cancelled(const wire::Finished& turn) {
  efforts_.at(turn.worker).cancelled_batches += turn.share_done * real(local_steps_);
  efforts_[turn.worker].cancelled_seconds += turn.compute_seconds;
}

std::vector<Straggler> PushLogger::stragglers(const std::vector<int>& ranks,
                                              const std::vector<Location>& locations) const {
  std::vector<Straggler> found = find_stragglers(efforts_, train_seconds() - earlier_seconds_);
  for (Straggler& straggler : found) {
    straggler.rank = ranks[straggler.worker];
    straggler.host = locations[straggler.rank].host_name;
  }
  return found;
}

Summary PushLogger::totals() const {
  Summary summary{
      .progress = progress(), .train_seconds = train_seconds(), .local_steps = local_steps_};
  const MetricsTable& train = table("train");
  double pushes = 0;
  for (std::size_t row = 0; row < train.size(); ++row) {
    pushes += train.at(row, "pushes");
    summary.bytes_pushed += std::fmax(0, train.at(row, "bytes_pushed"));
    summary.bytes_pulled += std::fmax(0, train.at(row, "bytes_pulled"));
    summary.staleness_mean += train.at(row, "pushes") * train.at(row, "staleness");
    summary.staleness_max =
        std::max<std::int64_t>(summary.staleness_max, std::llround(train.at(row, "staleness_max")));
  }
  summary.staleness_mean /= std::max(pushes, 1.0);
  return summary;
}

}  // namespace drover
