#include "drover/jobs/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "drover/core/collective.h"
#include "drover/jobs/weights_form.h"

namespace drover {
namespace {

constexpr double kDefaultEpochs = 10;
constexpr double kFewestDefaultSteps = 2000;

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

double count_batches_per_epoch(Sync sync, const Groups& groups,
                               const std::vector<Itinerary>& itineraries) {
  if (in_rounds(sync)) return static_cast<double>(itineraries.front().batches_per_pass);
  std::size_t steps = 0;
  for (const Groups::Members& group : groups) {
    std::size_t most = 0;
    for (const int worker : group) most = std::max(most, itineraries[worker].rows);
    steps += ceil_div(most, itineraries.front().batch);
  }
  return static_cast<double>(steps);
}

bool is_replicated(const Config& config, const Placement& placement, const Facts& facts) {
  const bool one_process = placement.workers.size() == 1 && placement.servers == placement.workers;
  const bool needs_server =
      uses_table(config, facts.problem) || config.compression.lossy() || config.local.adaptive;
  return config.consistency.sync == Sync::allreduce ||
         (one_process && !needs_server && !facts.hardware.gpus[0].uuid.empty());
}

std::optional<TableModel> design_table(const Config& config, const Problem& problem) {
  if (!uses_table(config, problem)) return std::nullopt;
  return TableModel::design(config.model, problem, config.bias);
}

std::optional<double> plan_epochs(const Config& config, double batches_per_epoch) {
  if (config.epochs || config.steps) return config.epochs;
  return std::max(kDefaultEpochs, std::ceil(kFewestDefaultSteps / batches_per_epoch));
}

/// In epochs. With --epochs, --steps is only an early stop: it changes nothing that comes before
/// it.
double span_of(const Plan& plan) {
  return plan.epochs.value_or(static_cast<double>(plan.end.steps) / plan.steps_per_epoch);
}

Circumstances circumstances_of(const Plan& plan) {
  return {plan.table.has_value(),
          !plan.model || plan.model->stages().size() == 1,
          plan.groups.size(),

          plan.config.model == "linear" ? plan.facts.mean_squared_row : 0,
          span_of(plan) * plan.steps_per_epoch,
          {plan.end.steps, plan.epochs ? plan.end.samples : 0}};
}

}  // namespace

Plan::Plan(const Config& asked, Placement roles, Facts found)
    : config(asked),
      placement(std::move(roles)),
      facts(std::move(found)),
      groups(facts.hardware.groups),
      replicated(is_replicated(config, placement, facts)),
      table(design_table(config, facts.problem)),
      model(table ? std::nullopt
                  : std::optional(Model(design(config.model, facts.problem, config.bias)))),
      sharding(model ? model->size() : 0,
               replicated ? std::vector{placement.workers.front()} : placement.servers),
      rows(std::accumulate(facts.rows.begin(), facts.rows.end(), std::int64_t{0})),
      itineraries(plan_itineraries(config, facts)),
      steps_per_epoch(count_batches_per_epoch(config.consistency.sync, groups, itineraries) /
                      static_cast<double>(config.local.count)),
      epochs(plan_epochs(config, steps_per_epoch * static_cast<double>(config.local.count))),
      end{config.steps.value_or(Milestone::kFar),
          epochs ? count_of(*epochs * static_cast<double>(rows)) : Milestone::kFar},
      method(config, circumstances_of(*this)),
      samples_between_evaluations(count_of(
          static_cast<double>(rows) *
          config.eval_every.value_or(std::ceil(span_of(*this) / kMostDefaultEvaluations)))),
      // However many workers there are, the coordinator hears a few thousand reports a second.
      report_period(0.02 * std::max(1.0, workers() / 64.0)) {
  if (config.target_accuracy && (!classifies() || facts.test_rows == 0)) {
    throw InputError(classifies() ? "--target-accuracy is measured on test data; add --test"
                                  : "--target-accuracy needs classes; use --target-loss instead");
  }
}

std::string Plan::describe_model() const {
  if (table) return table->describe();
  return counted(static_cast<std::int64_t>(model.value().parameter_count()), "parameter");
}

Range Plan::part_of(int worker) const {
  return part_of_member(sharding.size(), static_cast<int>(groups.around(worker).size()),
                        groups.member_of(worker));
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
  Settings settings = method.derived;
  settings.insert(config.settings.begin(), config.settings.end());
  settings["task"] = classifies() ? "classification" : "regression";
  if (epochs) settings["epochs"] = fmt::format("{}", *epochs);
  return settings;
}

}  // namespace drover
