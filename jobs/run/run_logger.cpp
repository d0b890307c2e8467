#include "drover/jobs/run/run_logger.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "drover/core/text.h"

namespace drover {
namespace {

Column logged_column(const std::string& name) {
  return {name, "as logged", Column::Type::real, Column::Merge::mean, "merged"};
}

std::vector<MetricsTable> script_tables(const RunPlan& plan, const StoredMetrics& stored) {
  const std::vector<Column> when = PushLogger::when_columns();
  const std::size_t most = plan.config.max_metric_rows;
  std::vector<MetricsTable> tables = PushLogger::push_tables(when, most, plan.workers());
  if (plan.participation)
    tables.push_back(
        Selected::table(when, "s", std::max<std::size_t>(most, 4 * plan.groups.size())));
  MetricsTable& log = tables.emplace_back("log", when, most);
  if (!stored.contains("log")) return tables;
  for (const auto& [name, values] : stored.at("log")) log.add_column(logged_column(name));
  return tables;
}

}  // namespace

RunLogger::RunLogger(const RunPlan& plan, Clock& clock, Console& console, const Manifest& start,
                     const StoredMetrics& metrics)
    : PushLogger(clock, console, script_tables(plan, metrics),
                 {start.progress, start.train_seconds, metrics}, plan.workers()),
      plan_(plan) {
  const MetricsTable& log = table("log");
  for (std::size_t row = 0; row < log.size(); ++row) {
    for (const auto& [name, value] : log.figures(row)) {
      if (!is_position_column(name) && !std::isnan(value)) latest_[name] = value;
    }
  }
}

void RunLogger::note_position(double epochs, std::optional<double> done) {
  epochs_ = epochs;
  done_ = done;
  if (!done_at_launch_) done_at_launch_ = done;
}

void RunLogger::note_push(const wire::Report& report, double lr, Progress progress) {
  constexpr std::size_t kRecentPushes = 50;
  lr_ = lr;
  recent_.push_back(report.score);
  if (recent_.size() > kRecentPushes) recent_.pop_front();
  note(report, 1, progress);
}

double RunLogger::recent_loss() const {
  Score sum;
  for (const Score& score : recent_) sum += score;
  return sum.mean_loss();
}

Figures RunLogger::note_logged(const std::string& json) {
  constexpr std::size_t kMostNames = 1000;
  MetricsTable& log = table("log");
  if (std::exchange(logged_step_, progress().steps) == progress().steps) {
    log.drop_last();
  } else {
    sums_.clear();
  }
  Figures given;
  const nlohmann::json values = nlohmann::json::parse(json);
  for (const auto& item : values.items()) {
    auto& [sum, count] = sums_[item.key()];
    sum += item.value().is_null() ? std::nan("") : item.value().get<double>();
    latest_[item.key()] = given[item.key()] = sum / ++count;
    log.add_column(logged_column(item.key()));
  }
  Row row = when();
  for (const auto& [name, sum] : sums_) row[name] = latest_[name];
  log.append(row);
  if (latest_.size() > kMostNames)
    throw Error(fmt::format(
        "the script has logged over {} names; give each figure one name for the whole run",
        format_count(kMostNames)));
  return given;
}

void RunLogger::show_rate() {
  const bool timed = done_ && done_ > done_at_launch_;
  show_progress(
      done_,
      fmt::format("{} samples/s{}  step {}  loss {:#.4g}", samples_per_second(),
                  timed ? fmt::format("  {} left", time_left(*done_, done_at_launch_.value())) : "",
                  format_count(progress().steps), recent_loss()));
}

Summary RunLogger::summary() const {
  Summary summary = totals();
  summary.epochs = epochs_;
  if (std::isfinite(recent_loss())) summary.quality.train_loss = recent_loss();
  summary.servers = plan_.sharding.shards();
  summary.workers = plan_.workers();
  summary.groups = plan_.groups.size();
  summary.gpu_workers = plan_.job_info.hardware.on_gpus();
  summary.script = {.logged = latest_};
  summary.out = plan_.config.out.string();
  return summary;
}

}  // namespace drover
