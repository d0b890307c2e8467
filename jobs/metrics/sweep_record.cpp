#include "drover/jobs/metrics/sweep_record.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "drover/core/error.h"
#include "drover/core/files.h"

namespace drover {

using State = Standing::State;

NLOHMANN_JSON_SERIALIZE_ENUM(State, {{State::waiting, "waiting"},
                                     {State::completed, "completed"},
                                     {State::stopped, "stopped"},
                                     {State::interrupted, "interrupted"},
                                     {State::paused, "paused"},
                                     {State::failed, "failed"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Metric, name, tie_break)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Standing, state, figures, metric, steps, samples,
                                                seconds, error)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SweepRecord::Trial, flags, standing, at_rungs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SweepRecord, command, common, reduction, rungs, trials)

namespace {

std::string text_of(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

SweepRecord record_from(const nlohmann::json& stored) {
  auto record = stored.get<SweepRecord>();
  record.metric = {stored.at("metric"), stored.value("tie_break", "")};
  record.seeds_share_draws = stored.value("seeds_share_draws", false);
  return record;
}

/// The mean of each figure, over the trials that have a score.
Figures mean_figures(const SweepRecord& record, const SweepRecord::Replicates& trials) {
  Figures means;
  Figures counts;
  for (const std::size_t trial : trials) {
    if (!record.score(trial)) continue;
    for (const auto& [name, value] : record.trials[trial].standing.figures) {
      means[name] += value;
      counts[name] += 1;
    }
  }
  for (auto& [name, sum] : means) sum /= counts[name];
  return means;
}

State state_of(const SweepRecord& record, const SweepRecord::Replicates& trials) {
  State state = State::completed;
  for (const std::size_t trial : trials)
    state = std::max(state, record.trials[trial].standing.state);
  return state;
}

/// The lesser comes first.
auto rank_of(const SweepRecord& record, const SweepRecord::Replicates& trials) {
  const State state = state_of(record, trials);
  std::ptrdiff_t rungs = 0;
  for (const std::size_t trial : trials)
    rungs = std::max(rungs, std::ssize(record.trials[trial].at_rungs));
  const std::optional<Metric::Merit> merit = record.metric.merit(mean_figures(record, trials));
  const auto [score, tie_break] = merit.value_or(Metric::Merit());
  return std::tuple(state, !merit, state == State::completed ? 0 : -rungs, -score, -tie_break,
                    trials);
}

SweepRecord::Result result_of(const SweepRecord& record, SweepRecord::Replicates trials) {
  std::ranges::sort(trials, {}, [&](std::size_t trial) { return rank_of(record, {trial}); });
  SweepRecord::Result result{.trials = trials,
                             .state = state_of(record, trials),
                             .mean = record.metric.score(mean_figures(record, trials))};
  double squares = 0;
  for (const std::size_t trial : trials) {
    const std::optional<double> score = record.score(trial);
    if (!score) continue;
    ++result.scored;
    squares += std::pow(*score - result.mean.value_or(0), 2);
  }
  if (result.scored > 1)
    result.deviation = std::sqrt(squares / static_cast<double>(result.scored - 1));
  return result;
}

}  // namespace

Standing Standing::of(const Summary& summary) {
  return {.state = summary.status == Status::failed        ? State::failed
                   : summary.status == Status::interrupted ? State::interrupted
                                                           : State::completed,
          .figures = summary.figures(),
          .metric = summary.metric,
          .steps = summary.progress.steps,
          .samples = summary.progress.samples,
          .seconds = summary.train_seconds,
          .error = summary.error};
}

Standing Standing::from_json(std::string_view text) {
  return nlohmann::json::parse(text).get<Standing>();
}

std::string Standing::json() const {
  return text_of(*this);
}

std::string state_name(State state) {
  return nlohmann::json(state).get<std::string>();
}

void SweepRecord::note(std::size_t trial, Standing standing) {
  // Only a trial knows whether it has validation data, which then ranks it in place of test data.
  const std::string& own = standing.metric.name;
  const bool renamed = own != metric.name &&
                       (own == on_validation(metric.name) || on_validation(own) == metric.name);
  if ((metric.name.empty() || renamed) && standing.metric.score(standing.figures))
    metric = standing.metric;
  Standing& known = trials.at(trial).standing;
  const bool halted = known.state == State::stopped || known.state == State::paused;
  if (halted && standing.state == State::interrupted) {
    standing.state = known.state;
    standing.figures.merge(known.figures);
  }
  known = std::move(standing);
}

std::optional<double> SweepRecord::score(std::size_t trial) const {
  const Standing& standing = trials.at(trial).standing;
  return standing.state == State::failed ? std::nullopt : metric.score(standing.figures);
}

std::vector<SweepRecord::Replicates> SweepRecord::settings() const {
  std::vector<Replicates> all;
  std::map<Settings, std::size_t> places;
  for (std::size_t trial = 0; trial < trials.size(); ++trial) {
    Settings flags = trials[trial].flags;
    const std::size_t place =
        flags.erase("seed") > 0 ? places.emplace(flags, all.size()).first->second : all.size();
    if (place == all.size()) all.emplace_back();
    all[place].push_back(trial);
  }
  return all;
}

std::vector<SweepRecord::Result> SweepRecord::ranking() const {
  std::vector<decltype(rank_of(*this, {}))> ranks;
  for (const Replicates& setting : settings()) ranks.push_back(rank_of(*this, setting));
  std::ranges::sort(ranks);
  std::vector<Result> results;
  results.reserve(ranks.size());
  for (const auto& rank : ranks) results.push_back(result_of(*this, std::get<Replicates>(rank)));
  return results;
}

std::optional<SweepRecord::Result> SweepRecord::best() const {
  for (const Result& result : ranking()) {
    if (result.mean) return result;
  }
  return std::nullopt;
}

std::size_t SweepRecord::count(State state) const {
  return std::ranges::count(trials, state, [](const Trial& trial) { return trial.standing.state; });
}

bool SweepRecord::finished() const {
  return std::ranges::all_of(trials, &Standing::ended, &Trial::standing);
}

Settings SweepRecord::flags_of(std::size_t trial) const {
  Settings flags = trials.at(trial).flags;
  flags.insert(common.begin(), common.end());
  return flags;
}

std::string SweepRecord::name_of(std::size_t trial) {
  return fmt::format("trial-{:03}", trial);
}

std::optional<SweepRecord> SweepRecord::read(const std::filesystem::path& folder) {
  const std::optional<std::string> text = read_file(file_in(folder));
  if (!text) return std::nullopt;
  try {
    const nlohmann::json stored = nlohmann::json::parse(*text);
    if (stored.at("format_version") <= kFormatVersion) return record_from(stored);
  } catch (const nlohmann::json::exception&) {
    throw InputError(file_in(folder).string(),
                     "it is damaged; its trials can still be read and resumed one by one");
  }
  throw InputError(file_in(folder).string(), "a newer Drover wrote it; use that");
}

SweepRecord SweepRecord::from_json(std::string_view text) {
  return record_from(nlohmann::json::parse(text));
}

std::string SweepRecord::json() const {
  nlohmann::json stored = *this;
  stored["metric"] = metric.name;
  stored["tie_break"] = metric.tie_break;
  stored["seeds_share_draws"] = seeds_share_draws;
  stored["format_version"] = kFormatVersion;
  return text_of(stored) + '\n';
}

}  // namespace drover
