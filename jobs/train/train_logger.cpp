#include "drover/jobs/train/train_logger.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "drover/core/text.h"

namespace drover {
namespace {

using namespace columns;

enum TableIndex : std::uint8_t { kTrain, kEval, kWorkers, kSelection };

constexpr Seconds kTrainRowPeriod = 0.1;
constexpr Seconds kWorkerRowPeriod = 5;

double real(std::int64_t count) {
  return static_cast<double>(count);
}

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
    : plan_(plan),
      clock_(clock),
      console_(console),
      tables_(make_tables(plan)),
      launch_progress_(start.progress),
      launch_seconds_(start.train_seconds),
      progress_(start.progress),
      seconds_at_pause_(start.train_seconds),
      row_start_(start.progress),
      row_start_seconds_(start.train_seconds),
      worker_rows_(plan.workers()),
      worker_rows_start_(start.train_seconds),
      efforts_(plan.workers()) {
  restore(tables_, metrics);
}

void TrainLogger::resume() {
  resumed_at_ = clock_.now();
}

void TrainLogger::pause() {
  seconds_at_pause_ = train_seconds();
  resumed_at_.reset();
  close_train_row();
  close_worker_rows();
}

Seconds TrainLogger::train_seconds() const {
  return seconds_at_pause_ + (resumed_at_ ? clock_.now() - *resumed_at_ : 0);
}

void TrainLogger::note(const wire::Report& report, std::int64_t pushes, Progress progress) {
  progress_ = progress;
  efforts_.at(report.worker).batches += real(pushes * local_steps_);
  efforts_[report.worker].seconds += report.compute_seconds;
  for (Span* span : {&train_row_, &worker_rows_.at(report.worker), &since_milestone_}) {
    span->add(report, pushes);
  }
  const Seconds seconds = train_seconds();
  if (seconds - row_start_seconds_ >= kTrainRowPeriod) close_train_row();
  if (seconds - worker_rows_start_ >= kWorkerRowPeriod) close_worker_rows();
  if (console_.wants_progress(clock_.now())) show_progress();
}

std::map<std::string, double> TrainLogger::row_of(const Span& span) const {
  return {{"step", real(progress_.steps)},
          {"seconds", train_seconds()},
          {"epoch", plan_.epochs_at(progress_)},
          {"virtual_seconds", virtual_seconds_.value_or(0)},
          {"samples", real(span.score.rows)},
          {"pushes", real(span.pushes)},
          {"loss", span.score.mean_loss()},
          {"staleness", span.staleness()},
          {"staleness_max", real(span.staleness_max)},
          {"bytes_pushed", real(span.traffic.pushed)},
          {"bytes_pulled", real(span.traffic.pulled)},
          {"local_steps", real(local_steps_)},
          {"compute_seconds", span.compute_seconds},
          {"wait_seconds", span.wait_seconds}};
}

void TrainLogger::close_train_row() {
  if (progress_.steps <= row_start_.steps) return;
  std::map<std::string, double> row = row_of(std::exchange(train_row_, {}));
  const Seconds duration = row["seconds"] - std::exchange(row_start_seconds_, row["seconds"]);
  row["samples"] = real(progress_.samples - row_start_.samples);  // Reported or not.
  row["lr"] = plan_.hyperparameters.schedule.after(std::exchange(row_start_, progress_));
  row["duration"] = duration;
  row["samples_per_second"] = duration > 0 ? row["samples"] / duration : 0;
  tables_[kTrain].append(row);
}

void TrainLogger::close_worker_rows() {
  worker_rows_start_ = train_seconds();
  for (int worker = 0; worker < plan_.workers(); ++worker) {
    if (worker_rows_[worker].pushes == 0) continue;
    std::map<std::string, double> row = row_of(std::exchange(worker_rows_[worker], {}));
    row["worker"] = worker;
    tables_[kWorkers].append(row);
  }
}

void TrainLogger::note_cancelled(const wire::Finished& turn) {
  efforts_.at(turn.worker).cancelled_batches += turn.share_done * real(local_steps_);
  efforts_[turn.worker].cancelled_seconds += turn.compute_seconds;
}

void TrainLogger::note(const Selected& selected) {
  tables_[kSelection].append(selected.row(row_of({})));
}

void TrainLogger::note(const Quality& quality) {
  quality_ = quality;
  quality_step_ = progress_.steps;
  std::map<std::string, double> row = row_of({});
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
  if (span.pushes > 0) line += fmt::format("  {} samples/s", format_count(std::llround(rate())));
  if (virtual_seconds_)
    line += fmt::format("  {} of virtual time", format_duration(*virtual_seconds_));
  console_.milestone(clock_.now(), trim(line));

  MetricsTable& eval = tables_[kEval];
  if (!measured) return;
  if (eval.size() > 0 && eval.at(eval.size() - 1, "step") == row["step"]) eval.drop_last();
  eval.append(row);
}

std::int64_t TrainLogger::evaluations_since_best() const {
  const MetricsTable& eval = tables_[kEval];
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

double TrainLogger::rate() const {
  const Seconds seconds = train_seconds() - launch_seconds_;
  return seconds > 0 ? real(progress_.samples - launch_progress_.samples) / seconds : 0;
}

void TrainLogger::show_progress() {
  const double fraction = plan_.fraction_at(progress_);
  const double this_launch = fraction - plan_.fraction_at(launch_progress_);
  if (this_launch <= 0 || since_milestone_.pushes == 0) return;
  const Seconds left = (train_seconds() - launch_seconds_) * (1 - fraction) / this_launch;
  console_.show_progress(
      clock_.now(), fraction,
      fmt::format("{} samples/s  {} left  epoch {:.2f}  loss {:#.4g}",
                  format_count(std::llround(rate())), format_duration(left),
                  plan_.epochs_at(progress_), since_milestone_.score.mean_loss()));
}

Summary TrainLogger::summary() const {
  Summary summary{
      .progress = progress_,
      .epochs = plan_.epochs_at(progress_),
      .train_seconds = train_seconds(),
      .virtual_seconds = virtual_seconds_,
      .quality = quality_step_ == progress_.steps ? quality_ : Quality(),
      .classes = plan_.job_info.problem.classes.size(),
      .local_steps = local_steps_,
      .servers = static_cast<int>(plan_.placement.servers.size()),
      .workers = plan_.workers(),
      .groups = plan_.groups.size(),
      .gpu_workers = plan_.workers() - static_cast<int>(std::ranges::count(
                                           plan_.job_info.hardware.gpus, "", &GpuInfo::uuid)),
      .metric = plan_.metric,
      .has_validation = plan_.job_info.validation_rows > 0,
      .out = plan_.config.out.string()};
  const MetricsTable& train = tables_[kTrain];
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
