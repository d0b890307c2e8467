#include "drover/jobs/sweep/scoreboard.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "drover/core/error.h"
#include "drover/core/files.h"

namespace drover {

using State = Standing::State;

NLOHMANN_JSON_SERIALIZE_ENUM(State, {{State::waiting, "waiting"},
                                     {State::completed, "completed"},
                                     {State::stopped, "stopped"},
                                     {State::interrupted, "interrupted"},
                                     {State::failed, "failed"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Standing, state, figures, steps, samples, seconds, error)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Scoreboard::Trial, flags, standing, at_rungs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Scoreboard, command, common, metric, reduction, rungs, trials)

namespace {

std::string text_of(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

const std::vector<std::string>& sweep_metrics() {
  static const std::vector<std::string> names{"mean_return", "test_accuracy", "test_mse",
                                              "test_loss",   "test_auc",      "train_loss"};
  return names;
}

Standing Standing::of(const Summary& summary) {
  Standing standing{.state = summary.status == Status::failed        ? State::failed
                             : summary.status == Status::interrupted ? State::interrupted
                                                                     : State::completed,
                    .steps = summary.progress.steps,
                    .samples = summary.progress.samples,
                    .seconds = summary.train_seconds,
                    .error = summary.error};
  const nlohmann::json keys = nlohmann::json::parse(summary.json());
  for (const std::string& name : sweep_metrics()) {
    if (keys.contains(name) && keys[name].is_number()) standing.figures[name] = keys[name];
  }
  return standing;
}

Standing Standing::from_json(std::string_view text) {
  return nlohmann::json::parse(text).get<Standing>();
}

std::string Standing::json() const {
  return text_of(*this);
}

std::string Standing::state_name() const {
  return nlohmann::json(state).get<std::string>();
}

double Scoreboard::merit(double score) const {
  return metric.ends_with("loss") || metric.ends_with("mse") ? -score : score;
}

void Scoreboard::note(std::size_t trial, Standing standing) {
  for (const std::string& name : sweep_metrics()) {
    if (metric.empty() && standing.figures.contains(name)) metric = name;
  }
  Standing& known = trials.at(trial).standing;
  if (known.state == State::stopped && standing.state == State::interrupted) {
    standing.state = State::stopped;
    standing.figures.merge(known.figures);
  }
  known = std::move(standing);
}

bool Scoreboard::review(std::size_t trial, std::size_t rung, const Standing& standing) {
  note(trial, standing);
  Trial& reviewed = trials[trial];
  reviewed.standing.state = State::interrupted;  // As it will be, if nothing more is heard.
  const std::optional<double> own = score(trial);
  // A trial that passed before it was resumed passes again.
  if (!own || !reviewed.at_rungs.emplace(rung, *own).second) return true;

  double reached = 0;
  double better = 0;
  for (const Trial& other : trials) {
    const auto theirs = other.at_rungs.find(rung);
    if (theirs == other.at_rungs.end()) continue;
    reached += 1;
    better += merit(theirs->second) > merit(*own) ? 1 : 0;
  }
  if (better < reached / reduction) return true;
  reviewed.standing.state = State::stopped;
  return false;
}

std::optional<double> Scoreboard::score(std::size_t trial) const {
  const Standing& standing = trials.at(trial).standing;
  if (standing.state == State::failed || !standing.figures.contains(metric)) return std::nullopt;
  return standing.figures.at(metric);
}

std::vector<std::size_t> Scoreboard::ranking() const {
  std::vector<std::size_t> order(trials.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t number) {
    const Trial& trial = trials[number];
    const std::optional<double> known = score(number);
    return std::tuple(trial.standing.state, !known,
                      trial.standing.state == State::completed ? 0 : -std::ssize(trial.at_rungs),
                      -merit(known.value_or(0)));
  });
  return order;
}

std::optional<std::size_t> Scoreboard::best() const {
  const std::vector<std::size_t> order = ranking();
  const auto scored =
      std::ranges::find_if(order, [&](std::size_t trial) { return score(trial).has_value(); });
  return scored == order.end() ? std::nullopt : std::optional(*scored);
}

std::size_t Scoreboard::count(State state) const {
  return std::ranges::count(trials, state, [](const Trial& trial) { return trial.standing.state; });
}

Settings Scoreboard::flags_of(std::size_t trial) const {
  Settings flags = trials.at(trial).flags;
  flags.insert(common.begin(), common.end());
  return flags;
}

std::string Scoreboard::name_of(std::size_t trial) {
  return fmt::format("trial-{:03}", trial);
}

std::optional<Scoreboard> Scoreboard::read(const std::filesystem::path& folder) {
  const std::optional<std::string> text = read_file(file_in(folder));
  if (!text) return std::nullopt;
  try {
    const nlohmann::json stored = nlohmann::json::parse(*text);
    if (stored.at("format_version") <= kFormatVersion) return stored.get<Scoreboard>();
  } catch (const nlohmann::json::exception&) {
    throw InputError(file_in(folder).string(),
                     "it is damaged; its trials can still be read and resumed one by one");
  }
  throw InputError(file_in(folder).string(), "a newer Drover wrote it; use that");
}

Scoreboard Scoreboard::from_json(std::string_view text) {
  return nlohmann::json::parse(text).get<Scoreboard>();
}

std::string Scoreboard::json() const {
  nlohmann::json stored = *this;
  stored["format_version"] = kFormatVersion;
  return text_of(stored) + '\n';
}

}  // namespace drover
