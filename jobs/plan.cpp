#include "drover/jobs/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace drover {
namespace {

constexpr double kDefaultEpochs = 10;
constexpr double kFewestDefaultSteps = 2000;
constexpr double kWarmupShare = 0.05;
constexpr double kMostDefaultEvaluations = 50;

std::int64_t count_of(double amount) {
  return std::llround(std::clamp(amount, 1.0, static_cast<double>(Milestone::kFar)));
}

std::vector<Itinerary> plan_itineraries(const Config& config, const Facts& facts) {
  const std::size_t most = std::ranges::max(facts.rows);
  const std::size_t batch = std::min<std::size_t>(config.batch, most);
  std::vector<Itinerary> itineraries;
  for (std::size_t worker = 0; worker < facts.rows.size(); ++worker) {
    const std::size_t pace = config.consistency.sync == Sync::async ? facts.rows[worker] : most;
    const std::size_t batches = std::max<std::size_t>(1, ceil_div(pace, batch));
    itineraries.push_back(
        {facts.rows[worker], batch, static_cast<std::int64_t>(batches), facts.positions[worker]});
  }
  return itineraries;
}

std::int64_t count_steps_per_epoch(Sync sync, const Groups& groups,
                                   const std::vector<Itinerary>& itineraries) {
  if (in_rounds(sync)) return itineraries.front().batches_per_pass;
  std::size_t steps = 0;
  for (const Groups::Members& group : groups) {
    std::size_t most = 0;
    for (const int worker : group) most = std::max(most, itineraries[worker].rows);
    steps += ceil_div(most, itineraries.front().batch);
  }
  return static_cast<std::int64_t>(steps);
}

bool is_replicated(const Config& config, const Placement& placement, const Hardware& hardware) {
  const bool one_process = placement.workers.size() == 1 && placement.servers == placement.workers;
  return config.consistency.sync == Sync::allreduce ||
         (one_process && !hardware.gpus[0].uuid.empty());
}

}  // namespace

Plan::Plan(const Config& asked, Placement roles, Facts found)
    : config(asked),
      placement(std::move(roles)),
      facts(std::move(found)),
      groups(facts.hardware.groups),
      replicated(is_replicated(config, placement, facts.hardware)),
      model(design(config.model, facts.problem, config.bias)),
      sharding(model.size(),
               replicated ? std::vector{placement.workers.front()} : placement.servers),
      rows(std::accumulate(facts.rows.begin(), facts.rows.end(), std::int64_t{0})),
      itineraries(plan_itineraries(config, facts)),
      steps_per_epoch(count_steps_per_epoch(config.consistency.sync, groups, itineraries)),
      epochs(config.epochs),
      // However many workers there are, the coordinator hears a few thousand reports a second.
      report_period(0.02 * std::max(1.0, workers() / 64.0)) {
  if (config.target_accuracy && (!classifies() || facts.test_rows == 0)) {
    throw InputError(classifies() ? "--target-accuracy is measured on test data; add --test"
                                  : "--target-accuracy needs classes; use --target-loss instead");
  }
  const auto epoch_steps = static_cast<double>(steps_per_epoch);
  const auto epoch_samples = static_cast<double>(rows);
  if (!epochs && !config.steps) {
    epochs = std::max(kDefaultEpochs, std::ceil(kFewestDefaultSteps / epoch_steps));
  }
  if (epochs) end.samples = count_of(*epochs * epoch_samples);
  if (config.steps) end.steps = *config.steps;

  // With --epochs, --steps is only an early stop: it changes nothing that comes before it.
  const double span = epochs.value_or(static_cast<double>(end.steps) / epoch_steps);
  const bool decays_to_end = config.decay != Decay::constant && config.decay != Decay::inverse_sqrt;
  const DefaultLr& lr = update_rules().at(config.optimizer.name).default_lr;
  learning = {config.optimizer,
              {config.lr.value_or(model.stages().size() == 1 ? lr.linear_model : lr.network),
               config.decay,
               config.warmup.value_or(
                   decays_to_end ? count_of(std::min(kWarmupShare * span * epoch_steps, 1e15)) : 0),
               {end.steps, epochs ? end.samples : 0}},
              config.clip_norm};
  samples_between_evaluations = count_of(
      epoch_samples * config.eval_every.value_or(std::ceil(span / kMostDefaultEvaluations)));
}

double Plan::epochs_at(Progress progress) const {
  return static_cast<double>(progress.samples) / static_cast<double>(rows);
}

double Plan::fraction_at(Progress progress) const {
  return std::max(static_cast<double>(progress.steps) / static_cast<double>(end.steps),
                  static_cast<double>(progress.samples) / static_cast<double>(end.samples));
}

Milestone Plan::milestone_after(Progress progress) const {
  return {end.steps,
          std::min(end.samples, round_up(progress.samples + 1, samples_between_evaluations))};
}

Settings Plan::settings() const {
  Settings settings = config.settings;
  settings["lr"] = fmt::format("{}", learning.schedule.lr);
  settings["warmup"] = fmt::format("{}", learning.schedule.warmup_steps);
  settings["task"] = classifies() ? "classification" : "regression";
  if (epochs) settings["epochs"] = fmt::format("{}", *epochs);
  return settings;
}

}  // namespace drover
