#include "drover/jobs/rl/rl_logger.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <sstream>
#include <utility>

namespace drover {
namespace {

using namespace columns;

constexpr const char* kReturnsState = "returns";

std::vector<Column> joined(std::initializer_list<std::vector<Column>> parts) {
  std::vector<Column> all;
  for (const std::vector<Column>& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

Column info_column(const std::string& name) {
  return {name, "as told", kReal, Merge::last};
}

double mean_of(const boost::circular_buffer<double>& values) {
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

std::vector<MetricsTable> make_tables(const RlPlan& plan, const StoredMetrics& stored) {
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
                                 {"policy_lag", "batches", kReal, Merge::mean, "steps_trained"},
                                 {"policy_lag_max", "batches", kInteger, Merge::max}};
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
  if (plan.config.evaluate_every || (stored.contains("eval") && stored.at("eval").size() > 1)) {
    tables.emplace_back("eval",
                        joined({when,
                                {{"greedy_return", "reward", kReal, Merge::last},
                                 {"greedy_length", "steps", kReal, Merge::last}}}),
                        most);
  }
  MetricsTable& log = tables.emplace_back("log", when, most);
  if (!stored.contains("log")) return tables;
  for (const auto& [name, values] : stored.at("log")) log.add_column(info_column(name));
  return tables;
}

/// 0 / 0 is NaN, which is how a table says that there was nothing to average.
void average(std::map<std::string, double>& row, std::initializer_list<const char*> columns,
             const char* count) {
  for (const char* column : columns) row[column] /= row[count];
}

}  // namespace

RlLogger::RlLogger(const RlPlan& plan, Clock& clock, Console& console, const Manifest& start,
                   const StoredMetrics& metrics)
    : MetricsLogger(clock, console, make_tables(plan, metrics),
                    {start.progress, start.train_seconds, metrics}),
      plan_(plan),
      returns_(kRecent),
      actor_rows_(plan.actors()),
      learners_time_(std::max(1, plan.learners())) {
  if (const auto stored = start.control.find(kReturnsState); stored != start.control.end()) {
    for (const double total : stored->second) returns_.push_back(total);
  }
  for (const MetricsTable& stored : tables()) {
    if (stored.size() == 0) continue;
    const Figures last = stored.figures(stored.size() - 1);
    if (stored.name() == "eval") greedy_return_ = last.at("greedy_return");
    for (const auto& [name, mean] : stored.name() == "log" ? last : Figures()) {
      if (!is_position_column(name) && name != "env_steps" && std::isfinite(mean))
        info_.try_emplace(name, kRecent, 1, mean);
    }
  }
}

void RlLogger::note(const wire::ActorReport& report, std::span<const rl::Episode> episodes) {
  rl::Episode all;
  for (const rl::Episode& episode : episodes) {
    if (episode.epsilon <= plan_.most_scored_epsilon()) returns_.push_back(episode.total);
    all = {all.total + episode.total, all.length + episode.length};
  }
  const Row sums{{"steps_sampled", real(report.steps)},
                 {"episodes", real(std::ssize(episodes))},
                 {"episode_return", all.total},
                 {"episode_length", real(all.length)},
                 {"environment_seconds", report.environment_seconds},
                 {"inference_seconds", report.inference_seconds},
                 {"transfer_seconds", report.transfer_seconds},
                 {"blocked_seconds", report.blocked_seconds},
                 {"bytes_sent", real(report.bytes_sent)},
                 {"bytes_pulled", real(report.bytes_pulled)}};
  Row& actors_row = actor_rows_.at(report.actor);
  for (const auto& [column, value] : sums) {
    for (Row* into : {&row_, &actors_row}) (*into)[column] += value;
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
  const Row sums{{"batches", real(report.batches)},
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
}

void RlLogger::advance(Progress progress) {
  if (progress.steps < this->progress().steps) return;
  set_progress(progress);
  close_due_rows();
  show_rate();
}

void RlLogger::note_info(const std::string& lines) {
  constexpr std::size_t kMostNames = 100;
  std::istringstream stream(lines);
  for (std::string line; std::getline(stream, line);) {
    for (const auto& [told, value] : nlohmann::json::parse(line).get<Figures>()) {
      const std::string name =
          is_position_column(told) || told == "env_steps" ? "info_" + told : told;
      if (info_.size() == kMostNames && !info_.contains(name)) continue;
      const auto [recent, first] = info_.try_emplace(name, kRecent);
      if (first) table("log").add_column(info_column(name));
      recent->second.push_back(value);
    }
  }
}

Figures RlLogger::info_means() const {
  Figures means;
  for (const auto& [name, recent] : info_) means[name] = mean_of(recent);
  return means;
}

void RlLogger::note_evaluation(Progress weights, std::span<const rl::Episode> episodes) {
  Row row{{"step", real(weights.steps)},
          {"env_steps", real(weights.samples)},
          {"seconds", train_seconds()}};
  for (const rl::Episode& episode : episodes) {
    row["greedy_return"] += episode.total / real(std::ssize(episodes));
    row["greedy_length"] += real(episode.length) / real(std::ssize(episodes));
  }
  table("eval").append(row);
  greedy_return_ = row["greedy_return"];
  show_milestone(fmt::format("{} steps  greedy return {:.1f}", format_count(weights.samples),
                             row["greedy_return"]));
}

void RlLogger::append_row(Row row, Progress from) {
  row.merge(std::exchange(row_, {}));
  for (const char* column : {"steps_sampled", "bytes_sent", "bytes_pulled", "environment_seconds",
                             "inference_seconds", "transfer_seconds", "blocked_seconds"}) {
    row.try_emplace(column, 0);  // No actor may have reported.
  }
  average(row, {"episode_return", "episode_length"}, "episodes");
  average(row, {"policy_lag", "policy_loss", "baseline_loss", "entropy"}, "steps_seen");
  average(row, {"queue_depth"}, "batches");

  const rl::Hyperparameters& config = plan_.config.objective;
  row["loss"] = row["policy_loss"] +
                (plan_.algorithm.replays ? 1 : config.baseline_cost) * row["baseline_loss"] -
                config.entropy_cost * row["entropy"];
  row["lr"] = plan_.learning.schedule.after(from);
  row["steps_trained"] = row["samples"];
  row["sampled_per_second"] = row["steps_sampled"];
  row["trained_per_second"] = row["steps_trained"];
  average(row, {"sampled_per_second", "trained_per_second"}, "duration");
  row["mean_return"] = mean_return().value_or(std::nan(""));
  table("rl").append(row);
  table("train").append(row);
  if (info_.empty()) return;
  Row told = when();
  for (const auto& [name, mean] : info_means()) told[name] = mean;
  table("log").append(told);
}

void RlLogger::append_worker_rows() {
  for (int actor = 0; actor < plan_.actors(); ++actor) {
    Row row = std::exchange(actor_rows_[actor], {});
    if (row.empty()) continue;
    row.merge(when());
    row["worker"] = actor;
    average(row, {"episode_return", "episode_length"}, "episodes");
    table("workers").append(row);
  }
}

std::optional<double> RlLogger::mean_return() const {
  if (returns_.empty()) return std::nullopt;
  return mean_of(returns_);
}

std::optional<double> RlLogger::settled_return() const {
  return returns_.full() ? mean_return() : std::nullopt;
}

void RlLogger::show_rate() {
  const double done = plan_.budget.share_done(progress());
  const int tenths = static_cast<int>(10 * done);
  const bool milestone = std::exchange(tenths_shown_, tenths) < tenths;
  if (progress() == launch_progress() || !(milestone || wants_progress())) return;
  const std::optional<double> mean = mean_return();
  const std::string line =
      fmt::format("{} steps  return {}  {} steps/s", format_count(progress().samples),
                  mean ? fmt::format("{:.1f}", *mean) : "unknown", samples_per_second());
  if (milestone) return show_milestone(line);
  const double done_at_launch = plan_.budget.share_done(launch_progress());
  show_progress(done, fmt::format("{}  {} left", line, time_left(done, done_at_launch)));
}

void RlLogger::save(Manifest& manifest) {
  close_rows();
  manifest.progress = progress();
  manifest.train_seconds = train_seconds();
  manifest.control[kReturnsState] = {returns_.begin(), returns_.end()};
}

double RlLogger::total(const std::string& column) const {
  double sum = 0;
  for (std::size_t row = 0; row < table("rl").size(); ++row) sum += table("rl").at(row, column);
  return sum;
}

Summary RlLogger::summary() const {
  RlSummary play{.steps_sampled = std::llround(total("steps_sampled")),
                 .steps_dropped = std::llround(total("steps_dropped")),
                 .episodes = std::llround(total("episodes")),
                 .mean_return = mean_return(),
                 .learners = plan_.learners(),
                 .actors = plan_.actors(),
                 .gpu_learners = plan_.job_info.hardware.on_gpus(),
                 .algorithm = plan_.config.algorithm,
                 .greedy_return = greedy_return_,
                 .logged = info_means()};
  const MetricsTable& rl = table("rl");
  for (std::size_t row = 0; row < rl.size(); ++row) {
    if (std::isnan(rl.at(row, "policy_lag"))) continue;  // Its pushes were not reported.
    play.policy_lag_mean +=
        rl.at(row, "policy_lag") * rl.at(row, "steps_trained") / real(progress().samples);
    play.policy_lag_max =
        std::max<std::int64_t>(play.policy_lag_max, std::llround(rl.at(row, "policy_lag_max")));
  }
  return {.progress = progress(),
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
