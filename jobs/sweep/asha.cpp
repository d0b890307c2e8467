#include "drover/jobs/sweep/asha.h"

#include <algorithm>

namespace drover {

using State = Standing::State;

Asha::Asha(SweepRecord& record)
    : record_(record),
      settings_(record.settings()),
      setting_of_(record.trials.size()),
      merits_(record.rungs.size()) {
  for (std::size_t setting = 0; setting < settings_.size(); ++setting) {
    for (const std::size_t trial : settings_[setting]) setting_of_[trial] = setting;
    for (std::size_t rung = 0; rung < merits_.size(); ++rung) {
      if (const std::optional<double> merit = merit_at(setting, rung)) enter(setting, rung, *merit);
    }
  }
}

Asha::Released Asha::reach_rung(std::size_t trial, std::size_t rung, const Standing& standing) {
  record_.note(trial, standing);
  SweepRecord::Trial& arrived = record_.trials[trial];
  arrived.standing.state = State::interrupted;  // As it will be, if nothing more is heard.
  const std::optional<double> score = record_.score(trial);
  // A trial that passed before it was resumed passes again.
  if (!score || !arrived.at_rungs.emplace(rung, *score).second) return {trial};
  arrived.standing.state = State::paused;
  return settle(setting_of_[trial]);
}

Asha::Released Asha::end_trial(std::size_t trial, const Standing& standing) {
  record_.note(trial, standing);
  return settle(setting_of_[trial]);
}

Asha::Released Asha::settle(std::size_t setting) {
  Released released;
  for (std::size_t rung = 0; rung < merits_.size(); ++rung) {
    const std::optional<double> merit = merit_at(setting, rung);
    if (!merit) continue;
    const bool goes_on = passes(setting, rung, *merit);
    for (const std::size_t number : settings_[setting]) {
      SweepRecord::Trial& trial = record_.trials[number];
      if (trial.standing.state != State::paused || trial.at_rungs.rbegin()->first != rung) continue;
      trial.standing.state = goes_on ? State::interrupted : State::stopped;
      if (goes_on) released.push_back(number);
    }
  }
  return released;
}

std::optional<double> Asha::merit_at(std::size_t setting, std::size_t rung) const {
  double sum = 0;
  double count = 0;
  bool reached = false;
  for (const std::size_t number : settings_[setting]) {
    const SweepRecord::Trial& trial = record_.trials[number];
    const auto there = trial.at_rungs.lower_bound(rung);
    const bool short_of_it = there == trial.at_rungs.end();
    if (short_of_it && !trial.standing.ended()) return std::nullopt;
    // One that ended early, as by --patience, keeps its last score.
    const std::optional<double> score = short_of_it ? record_.score(number) : there->second;
    reached = reached || trial.at_rungs.contains(rung);
    sum += score.value_or(0);
    count += score ? 1 : 0;
  }
  return reached ? std::optional(record_.metric.oriented(sum / count)) : std::nullopt;
}

bool Asha::enter(std::size_t setting, std::size_t rung, double merit) {
  if (!entered_.emplace(setting, rung).second) return false;
  merits_[rung].insert(std::ranges::upper_bound(merits_[rung], merit), merit);
  return true;
}

bool Asha::passes(std::size_t setting, std::size_t rung, double merit) {
  if (!enter(setting, rung, merit)) {  // A replicate that is tried again shares the others' fate.
    return std::ranges::none_of(settings_[setting], [&](std::size_t number) {
      const SweepRecord::Trial& trial = record_.trials[number];
      return trial.standing.state == State::stopped && !trial.at_rungs.contains(rung + 1);
    });
  }
  const std::vector<double>& all = merits_[rung];
  const auto better = all.end() - std::ranges::upper_bound(all, merit);
  return static_cast<double>(better) < static_cast<double>(all.size()) / record_.reduction;
}

}  // namespace drover
