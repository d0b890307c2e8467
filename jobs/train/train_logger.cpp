#include "drover/jobs/train/train_logger.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "drover/core/text.h"

namespace drover {
namespace {

using namespace columns;

std::vector<MetricsTable> make_tables(const Plan& plan) {
  std::vector<Column> when{{"step", "updates", kInteger, Merge::last},
                           {"seconds", "s", kReal, Merge::last},
                           {"epoch", "epochs", kReal, Merge::last}};
  if (!plan.clients.empty()) when.push_back({"virtual_seconds", "simulated s", kReal, Merge::last});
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
  std::vector<Column> workers = work;
  workers.insert(workers.end(), {{"worker", "worker number", kInteger, Merge::key},
                                 {"compute_seconds", "s", kReal, Merge::sum},
                                 {"wait_seconds", "s", kReal, Merge::sum}});
  std::vector<Column> eval = when;
  if (plan.tracks_train_loss() || plan.job_info.test_rows == 0) {
    eval.push_back({"train_loss", "loss", kReal, Merge::last});
  }
  const auto add_scores = [&](const std::string& rows) {
    eval.push_back({rows + "_loss", "loss", kReal, Merge::last});
    eval.push_back(plan.classifies() ? Column{rows + "_accuracy", "fraction", kReal, Merge::last}
                                     : Column{rows + "_mse", "target squared", kReal, Merge::last});
    if (plan.job_info.problem.classes.size() == 2)
      eval.push_back({rows + "_auc", "fraction", kReal, Merge::last});
  };
  if (plan.job_info.test_rows > 0) add_scores("test");
  if (plan.job_info.validation_rows > 0) add_scores("validation");
  const std::size_t most = plan.config.max_metric_rows;
  std::vector<MetricsTable> tables{
      {"train", train, most},
      {"eval", eval, most},
      {"workers", workers, std::max(most, 4 * plan.placement.workers.size())}};
  if (!plan.participation) return tables;

  tables.push_back(Selected::table(when, plan.clients.empty() ? "s" : "simulated s",
                                   std::max(most, 4 * plan.owners().size())));
  return tables;
}

}  // namespace

void TrainLogger::Span::add(const wire::Report& report, std::int64_t pushes_with_rows) {
  score += report.score;
  pushes += pushes_with_rows;
  staleness_sum += report.staleness_sum;
  staleness_max = std::max(staleness_max, report.staleness_max);
  compute_seconds += report.compute_seconds;
  wait_seconds += report.wait_seconds;
  traffic.pushed += report.traffic.pushed;
  traffic.pulled += report.traffic.pulled;
}

double TrainLogger::Span::staleness() const {
  return real(staleness_sum) / real(std::max<std::int64_t>(pushes, 1));
}

TrainLogger::TrainLogger(const Plan& plan, Clock& clock, Console& console, const Manifest& start,
                         const StoredMetrics& metrics)
    : MetricsLogger(clock, console, make_tables(plan),
                    {start.progress, start.train_seconds, metrics}),
      plan_(plan),
      worker_rows_(plan.workers()),
      efforts_(plan.workers()) {}

void TrainLogger::note(const wire::Report& report, std::int64_t pushes, Progress progress) {
  set_progress(progress);
  efforts_.at(report.worker).batches += real(pushes * local_steps_);
  efforts_[report.worker].seconds += report.compute_seconds;
  for (Span* span : {&train_row_, &worker_rows_.at(report.worker), &since_milestone_}) {
    span->add(report, pushes);
  }
  close_due_rows();
  if (wants_progress()) show_rate();
}

MetricsLogger::Row TrainLogger::position() const {
  return {{"epoch", plan_.epochs_at(progress())},
          {"virtual_seconds", virtual_seconds_.value_or(0)}};
}

MetricsLogger::Row TrainLogger::row_of(const Span& span) const {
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

void TrainLogger::append_row(Row row, Progress from) {
  row.merge(row_of(std::exchange(train_row_, {})));
  row["lr"] = plan_.hyperparameters.schedule.after(from);
  row["samples_per_second"] = row["duration"] > 0 ? row["samples"] / row["duration"] : 0;
  table("train").append(row);
}

void TrainLogger::append_worker_rows() {
  for (int worker = 0; worker < plan_.workers(); ++worker) {
    if (worker_rows_[worker].pushes == 0) continue;
    Row row = row_of(std::exchange(worker_rows_[worker], {}));
    row["worker"] = worker;
    table("workers").append(row);
  }
}

void TrainLogger::note_cancelled(const wire::Finished& turn) {
  efforts_.at(turn.worker).cancelled_batches += turn.share_done * real(local_steps_);
  efforts_[turn.worker].cancelled_seconds += turn.compute_seconds;
}

void TrainLogger::note(const Quality& quality) {
  quality_ = quality;
  quality_step_ = progress().steps;
  Row row = row_of({});
  std::string line = fmt::format("epoch {:<5.4g}", std::round(100 * row["epoch"]) / 100);
  const Span span = std::exchange(since_milestone_, {});
  if (span.pushes > 0) line += fmt::format("  loss {:<#7.4g}", span.score.mean_loss());
  bool measured = false;
  const auto add = [&](const std::string& name, std::optional<double> value) {
    if (!value) return;
    measured = true;
    row[name] = *value;
    line += fmt::format("  {} {:<#7.4g}", name, *value);
  };
  for (const auto& [name, value] : quality.validation) add(name, value);
  add("test_loss", quality.test_loss);
  add("test_accuracy", quality.test_accuracy);
  add("test_auc", quality.test_auc);
  add("test_mse", quality.test_mse);
  add("train_loss", quality.train_loss);
  if (span.pushes > 0) line += fmt::format("  {} samples/s", samples_per_second());
  if (virtual_seconds_)
    line += fmt::format("  {} of virtual time", format_duration(*virtual_seconds_));
  show_milestone(trim(line));

  MetricsTable& eval = table("eval");
  if (!measured) return;
  if (eval.size() > 0 && eval.at(eval.size() - 1, "step") == row["step"]) eval.drop_last();
  eval.append(row);
}

std::int64_t TrainLogger::evaluations_since_best() const {
  const MetricsTable& eval = table("eval");
  std::optional<Metric::Merit> best;
  double since = 0;
  for (std::size_t row = 0; row < eval.size(); ++row) {
    const std::optional<Metric::Merit> merit = plan_.metric.merit(eval.figures(row));
    if (!merit) continue;  // An earlier launch went by another metric.
    since = merit > best ? 0 : since + eval.at(row, "merged");
    best = std::max(best, merit);
  }
  return std::llround(since);
}

void TrainLogger::show_rate() {
  const double done = plan_.fraction_at(progress());
  const double done_at_launch = plan_.fraction_at(launch_progress());
  if (done <= done_at_launch || since_milestone_.pushes == 0) return;
  show_progress(done, fmt::format("{} samples/s  {} left  epoch {:.2f}  loss {:#.4g}",
                                  samples_per_second(), time_left(done, done_at_launch),
                                  plan_.epochs_at(progress()), since_milestone_.score.mean_loss()));
}

Summary TrainLogger::summary() const {
  Summary summary{.progress = progress(),
                  .epochs = plan_.epochs_at(progress()),
                  .train_seconds = train_seconds(),
                  .virtual_seconds = virtual_seconds_,
                  .quality = quality_step_ == progress().steps ? quality_ : Quality(),
                  .classes = plan_.job_info.problem.classes.size(),
                  .local_steps = local_steps_,
                  .servers = static_cast<int>(plan_.placement.servers.size()),
                  .workers = plan_.workers(),
                  .groups = plan_.groups.size(),
                  .gpu_workers = plan_.job_info.hardware.on_gpus(),
                  .metric = plan_.metric,
                  .has_validation = plan_.job_info.validation_rows > 0,
                  .out = plan_.config.out.string()};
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
