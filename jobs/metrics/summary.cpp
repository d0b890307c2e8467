#include "drover/jobs/metrics/summary.h"

#include <nlohmann/json.hpp>

#include <array>
#include <cmath>

namespace drover {

namespace {

using Json = nlohmann::ordered_json;

Json or_null(std::optional<double> value) {
  return value ? Json(*value) : Json();
}

double per_second(std::int64_t count, const Summary& summary) {
  return summary.train_seconds > 0 ? static_cast<double>(count) / summary.train_seconds : 0.0;
}

Json supervised_keys(const Summary& summary) {
  const Quality& quality = summary.quality;
  Json object{{"epochs", summary.epochs}, {"train_loss", or_null(quality.train_loss)}};
  if (summary.inertia) object["inertia"] = *summary.inertia;
  for (const std::string& figure : summary.figure_names) {
    const std::string name = "test_" + figure;
    object[name] = or_null(Metric{name}.score(quality.held_out));
    if (!summary.has_validation) continue;
    object[on_validation(name)] = or_null(Metric{on_validation(name)}.score(quality.held_out));
    object["best_" + name] = or_null(Metric{name}.score(summary.best_figures));
  }
  object.update({
      {"staleness_mean", summary.staleness_mean},
      {"staleness_max", summary.staleness_max},
      {"bytes_pushed", std::llround(summary.bytes_pushed)},
      {"bytes_pulled", std::llround(summary.bytes_pulled)},
      {"local_steps", summary.local_steps},
      {"workers", summary.workers},
      {"groups", summary.groups},
      {"gpu_workers", summary.gpu_workers},
  });
  if (summary.script) {
    object["restarts"] = summary.script->restarts;
    object["logged"] = summary.script->logged;
  }
  if (summary.virtual_seconds) object["virtual_seconds"] = *summary.virtual_seconds;
  object["stragglers"] = Json::array();
  for (const Straggler& s : summary.stragglers) {
    object["stragglers"].push_back({{"worker", s.worker},
                                    {"rank", s.rank},
                                    {"host", s.host},
                                    {"slowdown", s.slowdown},
                                    {"seconds", s.seconds}});
  }
  for (const TableSize& shard : summary.table) {
    object["table_keys"].push_back(shard.keys);
    object["table_bytes"].push_back(std::llround(shard.bytes));
  }
  return object;
}

Json playing_keys(const Summary& summary, const RlSummary& play) {
  const std::optional<Bottleneck>& bottleneck = play.bottleneck;
  return {
      {"algorithm", play.algorithm},
      {"env_steps", summary.progress.samples},
      {"env_steps_per_second", per_second(summary.progress.samples, summary)},
      {"env_steps_sampled", play.steps_sampled},
      {"env_steps_sampled_per_second", per_second(play.steps_sampled, summary)},
      {"env_steps_dropped", play.steps_dropped},
      {"episodes", play.episodes},
      {"mean_return", or_null(play.mean_return)},
      {"greedy_return", or_null(play.greedy_return)},
      {"logged", play.logged},
      {"policy_lag_mean", play.policy_lag_mean},
      {"policy_lag_max", play.policy_lag_max},
      {"bottleneck", bottleneck ? Json(bottleneck->name) : Json()},
      {"advice", bottleneck ? Json(bottleneck->advice) : Json()},
      {"actors_busy", bottleneck ? Json(bottleneck->actors_busy) : Json()},
      {"learners_busy", bottleneck ? Json(bottleneck->learners_busy) : Json()},
      {"learners", play.learners},
      {"actors", play.actors},
      {"gpu_learners", play.gpu_learners},
  };
}

Json task_keys(const Summary& summary, const TasksSummary& tasks) {
  return {{"status", status_name(summary.status)},
          {"wall_seconds", summary.wall_seconds},
          {"tasks", tasks.finished},
          {"tasks_failed", tasks.failed},
          {"tasks_unfinished", tasks.unfinished},
          {"retries", tasks.retried},
          {"actors", tasks.actors},
          {"hosts", tasks.hosts},
          {"cpus", tasks.cpus},
          {"gpus", tasks.gpus},
          {"peak_store_bytes", tasks.peak_store_bytes},
          {"bytes_spilled", tasks.bytes_spilled},
          {"bytes_copied", tasks.bytes_copied},
          {"script_failed", tasks.script_failed},
          {"logged", tasks.logged}};
}

Json training_keys(const Summary& summary) {
  Json object{
      {"status", status_name(summary.status)},
      {"steps", summary.progress.steps},
      {"samples", summary.progress.samples},
      {"train_seconds", summary.train_seconds},
      {"wall_seconds", summary.wall_seconds},
      {"samples_per_second", per_second(summary.progress.samples, summary)},
  };
  object.update(summary.play ? playing_keys(summary, *summary.play) : supervised_keys(summary));
  object["lost"] = Json::parse(describe(summary.lost));
  object["checkpoint_step"] = summary.checkpoint_step;
  object["metric"] = summary.metric.name;
  object["best_step"] = summary.best_step ? Json(*summary.best_step) : Json();
  object["best_score"] = or_null(summary.best_score);
  object["servers"] = summary.servers;
  return object;
}

}  // namespace

const char* status_name(Status status) {
  constexpr std::array kNames{"completed", "target_reached", "interrupted", "failed"};
  return kNames.at(static_cast<std::size_t>(status));
}

Figures Quality::figures() const {
  Figures all = held_out;
  if (train_loss) all["train_loss"] = *train_loss;
  return all;
}

Figures RlSummary::figures() const {
  return mean_return ? Figures{{"mean_return", *mean_return}} : Figures();
}

Figures Summary::figures() const {
  if (tasks) return tasks->logged;
  Figures all = script ? script->logged : Figures();
  all.merge(play ? play->figures() : quality.figures());
  return all;
}

std::string Summary::json() const {
  Json object = tasks ? task_keys(*this, *tasks) : training_keys(*this);
  object["out"] = out;
  if (status == Status::failed) object["error"] = error;
  return object.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace drover
