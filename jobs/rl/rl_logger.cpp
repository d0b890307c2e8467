#include "drover/jobs/rl/rl_logger.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace drover {
namespace {

using namespace columns;

enum TableIndex : std::uint8_t { kRl, kTrain, kWorkers, kSelection };

constexpr Seconds kRowPeriod = 0.1;
constexpr Seconds kActorRowPeriod = 5;
constexpr const char* kReturnsState = "returns";

double real(std::int64_t count) {
  return static_cast<double>(count);
}

std::vector<Column> joined(std::initializer_list<std::vector<Column>> parts) {
  std::vector<Column> all;
  for (const std::vector<Column>& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

std::vector<MetricsTable> make_tables(const ImpalaPlan& plan) {
  const std::vector<Column> when{{"step", "updates", kInteger, Merge::last},
                                 {"seconds", "s", kReal, Merge::last},
                                 {"env_steps", "steps", kInteger, Merge::last}};
  const std::vector<Column> acting{{"steps_sampled", "steps", kInteger, Merge::sum},
                                   {"episodes", "episodes", kInteger, Merge::sum},
                                   {"episode_return", "reward", kReal, Merge::mean, "episodes"},
                                   {"episode_length", "steps", kReal, Merge::mean, "episodes"},
                                   {"environment_seconds", "s", kReal, Merge::sum},
                                   {"inference_seconds", "s", kReal, Merge::sum},
                                   {"transfer_seconds", "s", kReal, Merge::sum},
                                   {"blocked_seconds", "s", kReal, Merge::sum},
                                   {"bytes_sent", "bytes", kInteger, Merge::sum},
                                   {"bytes_pulled", "bytes", kInteger, Merge::sum}};
  const std::vector<Column> flow{{"mean_return", "reward", kReal, Merge::last},
                                 {"duration", "s", kReal, Merge::sum},
                                 {"steps_trained", "steps", kInteger, Merge::sum},
                                 {"steps_dropped", "steps", kInteger, Merge::sum},
                                 {"sampled_per_second", "steps/s", kReal, Merge::mean, "duration"},
                                 {"trained_per_second", "steps/s", kReal, Merge::mean, "duration"},
                                 {"learning_seconds", "s", kReal, Merge::sum},
                                 {"learner_transfer_seconds", "s", kReal, Merge::sum},
                                 {"starved_seconds", "s", kReal, Merge::sum},
                                 {"queue_depth", "rollouts", kReal, Merge::mean, "steps_trained"},
                                 {"policy_lag", "updates", kReal, Merge::mean, "steps_trained"},
                                 {"policy_lag_max", "updates", kInteger, Merge::max}};
  const std::vector<Column> losses{{"samples", "steps", kInteger, Merge::sum},
                                   {"loss", "loss a step", kReal, Merge::mean, "samples"},
                                   {"policy_loss", "loss a step", kReal, Merge::mean, "samples"},
                                   {"baseline_loss", "loss a step", kReal, Merge::mean, "samples"},
                                   {"entropy", "nats", kReal, Merge::mean, "samples"},
                                   {"lr", "step size", kReal, Merge::last}};

  const std::size_t most = plan.config.max_metric_rows;
  const std::size_t most_by_actor = std::max(most, 4 * plan.placement.actors.size());
  std::vector<MetricsTable> tables{
      {"rl", joined({when, acting, flow}), most},
      {"train", joined({when, losses}), most},
      {"workers", joined({when, {{"worker", "actor number", kInteger, Merge::key}}, acting}),
       most_by_actor}};
  if (plan.participation) tables.push_back(Selected::table(when, "s", most_by_actor));
  return tables;
}

/// 0 / 0 is NaN, which is how a table says that there was nothing to average.
void average(std::map<std::string, double>& row, std::initializer_list<const char*> columns,
             const char* count) {
  for (const char* column : columns) row[column] /= row[count];
}

}  // namespace

RlLogger::RlLogger(const ImpalaPlan& plan, Clock& clock, Console& console, const Manifest& start,
                   const StoredMetrics& metrics)
    : plan_(plan),
      clock_(clock),
      console_(console),
      tables_(make_tables(plan)),
      returns_(kRecent),
      progress_(start.progress),
      launch_seconds_(start.train_seconds),
      learners_time_(plan.learners()),
      row_start_(start.progress),
      row_start_seconds_(start.train_seconds),
      actor_rows_(plan.actors()),
      actor_rows_start_(start.train_seconds) {
  restore(tables_, metrics);
  if (const auto stored = start.control.find(kReturnsState); stored != start.control.end()) {
    for (const double total : stored->second) returns_.push_back(total);
  }
}

void RlLogger::begin() {
  began_ = clock_.now();
}

void RlLogger::end() {
  ended_ = std::min(ended_, clock_.now());
  close_row();
  close_actor_rows();
}

Seconds RlLogger::train_seconds() const {
  return launch_seconds_ + std::max(0.0, std::min(ended_, clock_.now()) - began_);
}

void RlLogger::note(const wire::ActorReport& report, std::span<const rl::Episode> episodes) {
  rl::Episode all;
  for (const rl::Episode& episode : episodes) {
    returns_.push_back(episode.total);
    all = {all.total + episode.total, all.length + episode.length};
  }
  const Sums sums{{"steps_sampled", real(report.steps)},
                  {"episodes", real(std::ssize(episodes))},
                  {"episode_return", all.total},
                  {"episode_length", real(all.length)},
                  {"environment_seconds", report.environment_seconds},
                  {"inference_seconds", report.inference_seconds},
                  {"transfer_seconds", report.transfer_seconds},
                  {"blocked_seconds", report.blocked_seconds},
                  {"bytes_sent", real(report.bytes_sent)},
                  {"bytes_pulled", real(report.bytes_pulled)}};
  Sums& actors_row = actor_rows_.at(report.actor);
  for (const auto& [column, value] : sums) {
    for (Sums* into : {&row_, &actors_row}) (*into)[column] += value;
  }
  actors_time_.environment += report.environment_seconds;
  actors_time_.inference += report.inference_seconds;
  actors_time_.actor_transfer += report.transfer_seconds;
  actors_time_.blocked += report.blocked_seconds;
}

void RlLogger::note(const wire::LearnerReport& report, std::span<const Lesson> lessons) {
  Lesson all{};
  std::int64_t lag_steps = 0;
  for (const Lesson& lesson : lessons) {
    all = {0,
           all.steps + lesson.steps,
           std::max(all.lag, lesson.lag),
           all.policy_loss + lesson.policy_loss,
           all.baseline_loss + lesson.baseline_loss,
           all.entropy + lesson.entropy};
    lag_steps += lesson.lag * lesson.steps;
  }
  const Sums sums{{"updates", real(report.updates)},
                  {"steps_seen", real(all.steps)},
                  {"steps_dropped", real(report.steps_dropped)},
                  {"learning_seconds", report.learning_seconds},
                  {"learner_transfer_seconds", report.transfer_seconds},
                  {"starved_seconds", report.starved_seconds},
                  {"queue_depth", real(report.queued)},
                  {"policy_lag", real(lag_steps)},
                  {"policy_loss", all.policy_loss},
                  {"baseline_loss", all.baseline_loss},
                  {"entropy", all.entropy}};
  for (const auto& [column, value] : sums) row_[column] += value;
  TimeSpent& time = learners_time_.at(report.learner);
  time.learning += report.learning_seconds;
  time.learner_transfer += report.transfer_seconds;
  time.starved += report.starved_seconds;
  row_["policy_lag_max"] = std::max(row_["policy_lag_max"], real(all.lag));
  if (report.learner > 0) return;

  progress_ = report.progress;
  if (train_seconds() - row_start_seconds_ >= kRowPeriod) close_row();
  if (train_seconds() - actor_rows_start_ >= kActorRowPeriod) close_actor_rows();
  show_progress();
}

void RlLogger::note(const Selected& selected) {
  tables_[kSelection].append(selected.row(when()));
}

RlLogger::Sums RlLogger::when() const {
  return {{"step", real(progress_.steps)},
          {"seconds", train_seconds()},
          {"env_steps", real(progress_.samples)}};
}

void RlLogger::close_row() {
  if (progress_.steps == row_start_.steps) return;
  Sums row = std::exchange(row_, {});
  row.merge(when());
  for (const char* column : {"steps_sampled", "bytes_sent", "bytes_pulled", "environment_seconds",
                             "inference_seconds", "transfer_seconds", "blocked_seconds"}) {
    row.try_emplace(column, 0);  // No actor may have reported.
  }
  average(row, {"episode_return", "episode_length"}, "episodes");
  average(row, {"policy_lag", "policy_loss", "baseline_loss", "entropy"}, "steps_seen");
  average(row, {"queue_depth"}, "updates");

  const PlayRequest& play = plan_.config.play;
  row["loss"] = row["policy_loss"] + play.baseline_cost * row["baseline_loss"] -
                play.entropy_cost * row["entropy"];
  row["lr"] = plan_.learning.schedule.after(row_start_);
  row["samples"] = row["steps_trained"] =
      real(progress_.samples - std::exchange(row_start_, progress_).samples);
  row["duration"] = row["seconds"] - std::exchange(row_start_seconds_, row["seconds"]);
  row["sampled_per_second"] = row["steps_sampled"];
  row["trained_per_second"] = row["steps_trained"];
  average(row, {"sampled_per_second", "trained_per_second"}, "duration");
  row["mean_return"] = mean_return().value_or(std::nan(""));
  tables_[kRl].append(row);
  tables_[kTrain].append(row);
}

void RlLogger::close_actor_rows() {
  actor_rows_start_ = train_seconds();
  for (int actor = 0; actor < plan_.actors(); ++actor) {
    Sums row = std::exchange(actor_rows_[actor], {});
    if (row.empty()) continue;
    row.merge(when());
    row["worker"] = actor;
    average(row, {"episode_return", "episode_length"}, "episodes");
    tables_[kWorkers].append(row);
  }
}

std::optional<double> RlLogger::mean_return() const {
  if (returns_.empty()) return std::nullopt;
  return std::reduce(returns_.begin(), returns_.end()) / static_cast<double>(returns_.size());
}

std::optional<double> RlLogger::settled_return() const {
  return returns_.full() ? mean_return() : std::nullopt;
}

void RlLogger::show_progress() {
  const Progress start = plan_.job_info.start;
  const double fraction = real(progress_.steps) / real(plan_.last_step);
  const int tenths = static_cast<int>(10 * fraction);
  const bool milestone = std::exchange(tenths_shown_, tenths) < tenths;
  if (progress_ == start || !(milestone || console_.wants_progress(clock_.now()))) return;

  const Seconds seconds = train_seconds() - launch_seconds_;
  const std::optional<double> mean = mean_return();
  const std::string line =
      fmt::format("{} steps  return {}  {} steps/s", format_count(progress_.samples),
                  mean ? fmt::format("{:.1f}", *mean) : "unknown",
                  format_count(std::llround(real(progress_.samples - start.samples) /
                                            std::max(seconds, 1e-6))));
  if (milestone) return console_.milestone(clock_.now(), line);
  const Seconds left =
      seconds * real(plan_.last_step - progress_.steps) / real(progress_.steps - start.steps);
  console_.show_progress(clock_.now(), fraction,
                         fmt::format("{}  {} left", line, format_duration(left)));
}

void RlLogger::save(Manifest& manifest) {
  close_row();
  close_actor_rows();
  manifest.progress = progress_;
  manifest.train_seconds = train_seconds();
  manifest.control[kReturnsState] = {returns_.begin(), returns_.end()};
}

double RlLogger::total(const std::string& column) const {
  double sum = 0;
  for (std::size_t row = 0; row < tables_[kRl].size(); ++row) sum += tables_[kRl].at(row, column);
  return sum;
}

Summary RlLogger::summary() const {
  RlSummary play{
      .steps_sampled = std::llround(total("steps_sampled")),
      .steps_dropped = std::llround(total("steps_dropped")),
      .episodes = std::llround(total("episodes")),
      .mean_return = mean_return(),
      .learners = plan_.learners(),
      .actors = plan_.actors(),
      .gpu_learners = plan_.learners() - static_cast<int>(std::ranges::count(
                                             plan_.job_info.hardware.gpus, "", &GpuInfo::uuid))};
  const MetricsTable& rl = tables_[kRl];
  for (std::size_t row = 0; row < rl.size(); ++row) {
    play.policy_lag_mean +=
        rl.at(row, "policy_lag") * rl.at(row, "steps_trained") / real(progress_.samples);
    play.policy_lag_max =
        std::max<std::int64_t>(play.policy_lag_max, std::llround(rl.at(row, "policy_lag_max")));
  }
  return {.progress = progress_,
          .train_seconds = train_seconds(),
          .servers = plan_.sharding.shards(),
          .play = play,
          .metric = metric(),
          .out = plan_.config.out.string()};
}

TimeSpent RlLogger::time_spent() const {
  const TimeSpent& actors = actors_time_;
  const TimeSpent learner = std::ranges::max(learners_time_, {}, &TimeSpent::learning);
  return {actors.environment, actors.inference,         actors.actor_transfer, actors.blocked,
          learner.learning,   learner.learner_transfer, learner.starved};
}

}  // namespace drover
