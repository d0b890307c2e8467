#include "drover/jobs/train/train_logger.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "drover/core/text.h"
#include "drover/workers/nn/assessment.h"

namespace drover {
namespace {

using namespace columns;

std::vector<MetricsTable> make_tables(const Plan& plan) {
  std::vector<Column> when = PushLogger::when_columns();
  if (!plan.clients.empty()) when.push_back({"virtual_seconds", "simulated s", kReal, Merge::last});
  std::vector<Column> eval = when;
  if (plan.tracks_train_loss() || plan.job_info.test_rows == 0) {
    eval.push_back({"train_loss", "loss", kReal, Merge::last});
  }
  const auto add_scores = [&](const std::string& rows) {
    static const std::map<std::string, const char*> units{
        {"loss", "loss"}, {"mse", "target squared"}, {"mae", "target"}};
    for (const std::string& name : figure_names(plan.job_info.problem))
      eval.push_back({fmt::format("{}_{}", rows, name),
                      units.contains(name) ? units.at(name) : "fraction", kReal, Merge::last});
  };
  if (plan.job_info.test_rows > 0) add_scores("test");
  if (plan.job_info.validation_rows > 0) add_scores("validation");
  const std::size_t most = plan.config.max_metric_rows;
  std::vector<MetricsTable> tables =
      PushLogger::push_tables(when, most, plan.placement.workers.size());
  tables.emplace_back("eval", eval, most);
  if (!plan.participation) return tables;

  tables.push_back(Selected::table(when, plan.clients.empty() ? "s" : "simulated s",
                                   std::max(most, 4 * plan.owners().size())));
  return tables;
}

}  // namespace

TrainLogger::TrainLogger(const Plan& plan, Clock& clock, Console& console, const Manifest& start,
                         const StoredMetrics& metrics)
    : PushLogger(clock, console, make_tables(plan), {start.progress, start.train_seconds, metrics},
                 plan.workers()),
      plan_(plan) {}

MetricsLogger::Row TrainLogger::position() const {
  return {{"epoch", plan_.epochs_at(progress())},
          {"virtual_seconds", virtual_seconds_.value_or(0)}};
}

void TrainLogger::note(const Quality& quality) {
  quality_ = quality;
  quality_step_ = progress().steps;
  Row row = when();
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
  for (const char* rows : {"validation_", "test_"}) {
    for (const std::string& name : figure_names(plan_.job_info.problem))
      add(rows + name, Metric{rows + name}.score(quality.held_out));
  }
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
  Summary summary = totals();
  summary.epochs = plan_.epochs_at(progress());
  if (plan_.config.local.balanced) summary.local_steps = plan_.config.local.count;
  summary.virtual_seconds = virtual_seconds_;
  if (quality_step_ == progress().steps) summary.quality = quality_;
  if (plan_.config.clusters)
    summary.inertia =
        summary.quality.train_loss.value_or(std::nan("")) * static_cast<double>(plan_.rows);
  summary.figure_names = figure_names(plan_.job_info.problem);
  summary.servers = static_cast<int>(plan_.placement.servers.size());
  summary.workers = plan_.workers();
  summary.groups = plan_.groups.size();
  summary.gpu_workers = plan_.job_info.hardware.on_gpus();
  summary.metric = plan_.metric;
  summary.has_validation = plan_.job_info.validation_rows > 0;
  summary.out = plan_.config.out.string();
  return summary;
}

}  // namespace drover
