#include "drover/jobs/train/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <iterator>
#include <numeric>
#include <utility>

#include "drover/core/collective.h"
#include "drover/jobs/train/weights_form.h"
#include "drover/ps/server/dense_store.h"
#include "drover/workers/nn/assessment.h"

namespace drover {
namespace {

constexpr double kDefaultEpochs = 10;
constexpr double kFewestDefaultSteps = 2000;

constexpr double kMostDefaultEvaluations = 50;

std::int64_t count_of(double amount) {
  return std::llround(std::clamp(amount, 1.0, static_cast<double>(Milestone::kFar)));
}

/// Whether it has a table's own defaults for the penalty, the batch and the length of the run.
bool has_table_defaults(const Plan& plan) {
  return plan.table && (plan.job_info.problem.schema.keyed ||
                        (plan.job_info.mean_squared_value > 0 && plan.table->factors == 0));
}

/// Many workers without rounds make few pushes each, and so each push is stale by a large part of
/// the run. Smaller batches give the same samples more pushes.
std::size_t plan_batch(const Plan& plan) {
  constexpr std::size_t kUsual = 128;
  constexpr std::size_t kSmallest = 16;
  constexpr std::size_t kHarmlessStaleRows = 512;
  constexpr double kEnoughPushes = 1000;  // Of each group.
  const TrainConfig& config = plan.config;
  if (config.batch > 0) return config.batch;
  if (has_table_defaults(plan)) {  // The larger a batch, the more of its keys repeat.
    constexpr std::size_t kLargest = 1024;
    const auto enough_steps =
        static_cast<std::size_t>(300) * (in_rounds(config.consistency.sync) ? plan.workers() : 1);
    return std::clamp(std::bit_floor(static_cast<std::size_t>(plan.rows) / enough_steps), kUsual,
                      kLargest);
  }
  const double samples = config.epochs.value_or(kDefaultEpochs) * static_cast<double>(plan.rows);
  const bool counts_steps =
      !config.epochs && (config.steps || samples < kFewestDefaultSteps * kUsual);
  if (counts_steps || in_rounds(config.consistency.sync) || plan.table || config.local.any() ||
      config.selection.takes_turns() || config.lookahead == 0) {
    return kUsual;
  }
  std::size_t batch = kUsual;
  while (batch > kSmallest && batch * plan.groups.size() > kHarmlessStaleRows &&
         samples < kEnoughPushes * static_cast<double>(batch * plan.workers())) {
    batch /= 2;
  }
  return batch;
}

/// `positions` are empty for workers whose rows are their clients'.
std::vector<BatchSchedule> plan_batches(const Plan& plan, const std::vector<std::size_t>& rows,
                                        std::span<const std::int64_t> positions) {
  const TrainConfig& config = plan.config;
  std::vector<BatchSchedule> batch_schedules;
  const std::size_t most = rows.empty() ? 0 : std::ranges::max(rows);
  const std::size_t batch = std::min(plan.batch, most);
  const bool own_pace = config.consistency.sync == Sync::async || config.selection.takes_turns();
  for (std::size_t owner = 0; owner < rows.size(); ++owner) {
    const std::size_t batches =
        std::max<std::size_t>(1, ceil_div(own_pace ? rows[owner] : most, batch));
    batch_schedules.push_back({rows[owner], batch, static_cast<std::int64_t>(batches),
                               positions.empty() ? 0 : positions[owner]});
  }
  return batch_schedules;
}

std::optional<Participation> plan_participation(const Plan& plan) {
  const TrainConfig& config = plan.config;
  if (!config.selection.takes_turns()) return std::nullopt;
  const Groups pool = plan.pool();
  const auto eligible = std::ranges::count_if(pool, [&](const Groups::Members& members) {
    return std::ranges::any_of(members, [&](int member) { return plan.owners()[member].rows > 0; });
  });
  return Participation(config.selection, config.consistency.sync, config.seed, pool.size(),
                       eligible);
}

double count_batches_per_epoch(const Plan& plan) {
  const std::vector<BatchSchedule>& owners = plan.owners();
  const bool rounds = in_rounds(plan.config.consistency.sync);
  if (rounds && !plan.participation) return static_cast<double>(owners.front().batches_per_pass);
  std::size_t batches = 0;
  for (const Groups::Members& members : plan.pool()) {
    std::size_t most = 0;
    for (const int member : members) most = std::max(most, owners[member].rows);
    batches += ceil_div(most, owners.front().batch);
  }
  return static_cast<double>(batches) /
         static_cast<double>(rounds ? plan.participation->participants : 1);
}

bool is_replicated(const TrainConfig& config, const Placement& placement, const JobInfo& job_info) {
  const bool one_process = placement.workers.size() == 1 && placement.servers == placement.workers;
  const bool needs_server = uses_table(config, job_info.problem) || config.compression.any() ||
                            config.local.adaptive || config.selection.takes_turns() ||
                            config.clusters;
  return config.consistency.sync == Sync::allreduce ||
         (one_process && !needs_server && !job_info.hardware.gpus[0].uuid.empty());
}

std::optional<TableModel> design_table(const TrainConfig& config, const Problem& problem) {
  if (!uses_table(config, problem)) return std::nullopt;
  return TableModel::design(config.model, problem, config.bias);
}

Model design_model(const TrainConfig& config, const Problem& problem) {
  Model model(design(config.model, problem, config.bias));
  model.freeze(config.frozen);
  return model;
}

/// A penalty that kept such a model from fitting noise could collapse its layers to a constant. So
/// it has none, and stops sooner instead.
bool has_only_layers(const Plan& plan) {
  return plan.table && !plan.table->has_linear_part;
}

std::optional<double> plan_epochs(const Plan& plan, double batches_per_epoch) {
  constexpr double kFewEpochs = 2;
  constexpr double kFewSteps = 200;
  if (plan.config.epochs || plan.config.steps) return plan.config.epochs;
  if (has_only_layers(plan)) return std::max(kFewEpochs, std::ceil(kFewSteps / batches_per_epoch));
  const auto rows = static_cast<double>(plan.rows);
  if (has_table_defaults(plan)) {  // A large log needs few passes, and a linear model fewer still.
    const double epochs =
        plan.table->factors > 0 ? 5e6 / rows : std::max(4e5 / rows, rows < 2e6 ? 2.0 : 1.0);
    if (epochs < kDefaultEpochs) return std::ceil(epochs);
  }
  return std::max(kDefaultEpochs, std::ceil(kFewestDefaultSteps / batches_per_epoch));
}

/// In epochs. With --epochs, --steps is only an early stop: it changes nothing that comes before
/// it.
double span_of(const Plan& plan) {
  return plan.epochs.value_or(static_cast<double>(plan.end.steps) / plan.steps_per_epoch);
}

double noise_of(const Plan& plan) {
  const JobInfo& data = plan.job_info;
  if (!plan.table) return data.noise;
  if (!has_table_defaults(plan) || has_only_layers(plan)) return 0;
  if (data.problem.schema.keyed) return std::max(0.05, 1 - data.main_effects);
  // Smaller values need larger weights. A numeric target may have no noise at all.
  return plan.classifies() ? std::min(1.0, data.mean_squared_value) : 0;
}

Circumstances circumstances_of(const Plan& plan) {
  return {
      plan.table.has_value(),
      plan.table ? !plan.table->dense : plan.model->stages().size() == 1,
      plan.participation ? static_cast<int>(plan.participation->participants) : plan.groups.size(),

      plan.config.model == "linear" ? plan.job_info.mean_squared_row : 0,
      span_of(plan) * plan.steps_per_epoch,
      {plan.end.steps, plan.epochs ? plan.end.samples : 0},
      plan.model && !plan.model->buffers().empty(),
      static_cast<double>(plan.rows),
      plan.table ? plan.table->factors : 0,
      noise_of(plan),
      plan.classifies()};
}

/// The figures that an evaluation can give.
std::vector<std::string> measurable(const Plan& plan) {
  if (plan.job_info.test_rows == 0) return {"train_loss"};
  std::vector<std::string> names = figure_names(plan.job_info.problem);
  if (names.size() > 1)
    std::swap(names[0], names[1]);  // Accuracy, or the squared error, comes first.
  for (std::string& name : names) name.insert(0, "test_");
  names.emplace_back("train_loss");
  return names;
}

Metric choose_metric(const Plan& plan) {
  const std::vector<std::string> names = measurable(plan);
  if (const std::string& asked = plan.config.metric; !asked.empty()) {
    for (const std::string& name : names) {
      if (asked == name || asked == on_validation(name)) return {name};
    }
    throw InputError(fmt::format(
        "this run has no {}, for it has {}; choose --metric {}", asked,
        plan.job_info.test_rows == 0 ? "no test data" : plan.job_info.problem.describe(),
        format_list(names)));
  }
  if (names.size() > 1 && plan.job_info.problem.loss != LossKind::squared_error)
    return {"test_loss"};
  if (names.front() != "test_accuracy") return {names.front()};
  // A model can learn much and still name the commonest class for every row.
  return plan.job_info.imbalanced ? Metric{"test_loss"} : Metric{"test_accuracy", "test_loss"};
}

/// Test rows choose the model only if there are no validation rows.
Metric plan_metric(const Plan& plan) {
  Metric metric = choose_metric(plan);
  if (plan.job_info.validation_rows == 0) return metric;
  return {on_validation(metric.name), on_validation(metric.tie_break)};
}

}  // namespace

Plan::Plan(const TrainConfig& asked, Placement roles, JobInfo found)
    : config(asked),
      placement(std::move(roles)),
      job_info(std::move(found)),
      groups(job_info.hardware.groups),
      replicated(is_replicated(config, placement, job_info)),
      table(design_table(config, job_info.problem)),
      model(table ? std::nullopt : std::optional(design_model(config, job_info.problem))),
      sharding(model ? model->size() : 0,
               replicated ? std::vector{placement.workers.front()} : placement.servers),
      rows(static_cast<std::int64_t>(std::reduce(job_info.rows.begin(), job_info.rows.end()))),
      batch(plan_batch(*this)),
      batch_schedules(
          plan_batches(*this, job_info.rows,
                       std::span(job_info.positions)
                           .first(job_info.client_rows.empty() ? job_info.rows.size() : 0))),
      clients(plan_batches(*this, job_info.client_rows, job_info.positions)),
      participation(plan_participation(*this)),
      steps_per_epoch(count_batches_per_epoch(*this) / static_cast<double>(config.local.count)),
      epochs(plan_epochs(*this, steps_per_epoch * static_cast<double>(config.local.count))),
      end{config.steps.value_or(Milestone::kFar),
          epochs ? count_of(*epochs * static_cast<double>(rows)) : Milestone::kFar},
      hyperparameters(config, circumstances_of(*this)),
      metric(plan_metric(*this)),
      samples_between_evaluations(count_of(
          static_cast<double>(rows) *
          config.eval_every.value_or(std::ceil(span_of(*this) / kMostDefaultEvaluations)))),
      // However many workers there are, the coordinator hears a few thousand reports a second.
      report_period(0.02 * std::max(1.0, workers() / 64.0)) {
  if (model) hyperparameters.learning.trainable = model->trainable();
  if (hyperparameters.local) hyperparameters.local->trainable = hyperparameters.learning.trainable;
  if (config.optimizer.factor_l2 && hyperparameters.learning.optimizer.factors == 0)
    throw InputError("this model has no factors; leave --factor-l2 out, or use --l2");
  if (static_cast<double>(config.min_count) > std::ceil(steps_per_epoch)) {
    throw InputError(
        fmt::format("an epoch has only {:.0f} steps, so no key could reach that --min-count; lower "
                    "it, or --batch",
                    std::ceil(steps_per_epoch)));
  }
  if (config.clusters && std::cmp_less(rows, *config.clusters))
    throw InputError(fmt::format("{} cannot form {}; ask for fewer", counted(rows, "row"),
                                 counted(static_cast<std::int64_t>(*config.clusters), "cluster")));
  if (config.min_improvement && steps_per_epoch > 1)
    throw InputError(
        "--min-improvement compares steps that have all the rows; leave it or --batch out");
  config.augmentation.require_fit(job_info.problem.shape);
  if (model) model->require_batch(owners().front().batch);
  require_slowed_workers(config.slowdowns, workers());
  if (config.tolerate_failures && std::ssize(spare_ranks()) < workers()) {
    throw InputError(
        "--tolerate-failures needs servers on ranks of their own, or a lost worker would take part "
        "of the model with it; launch several ranks, and give --servers a count");
  }
  if (config.patience && job_info.test_rows == 0 && config.metric.empty()) {
    throw InputError("--patience is measured on test data; add --test, or --validation-split 0.2");
  }
  if (config.target_accuracy && (!classifies() || job_info.test_rows == 0)) {
    throw InputError(classifies() ? "--target-accuracy is measured on test data; add --test"
                                  : "--target-accuracy needs classes; use --target-loss instead");
  }
}

Groups Plan::pool() const {
  return clients.empty() ? groups : Groups::alone(static_cast<int>(clients.size()));
}

Range Plan::cluster_counts() const {
  const Parameter& counts = model.value().parameters().back();
  return {counts.offset, counts.offset + counts.size()};
}

ShardedModel Plan::sharded_model() const {
  const std::vector<std::string>& state = hyperparameters.state_names;
  if (model) return {sharding, {model->parameters().begin(), model->parameters().end()}, state};
  const TableLayout layout{table.value(), job_info.problem.shape.size(), state,
                           hyperparameters.learning.optimizer, config.evict_after > 0};
  return {.sharding = sharding, .tables = {{"/", layout}}};
}

std::string Plan::describe_model() const {
  if (table) return table->describe();
  return counted(static_cast<std::int64_t>(model.value().parameter_count()), "parameter");
}

Share Plan::heir(int worker, std::span<const int> lost) const {
  const auto lost_before = std::ranges::count_if(lost, [&](int other) { return other < worker; });
  return {static_cast<std::size_t>(worker - lost_before), placement.workers.size() - lost.size()};
}

std::vector<BatchSchedule> Plan::batch_schedules_without(std::span<const int> lost) const {
  std::vector<std::size_t> held(workers());
  for (int worker = 0; worker < workers(); ++worker) {
    if (std::ranges::count(lost, worker) > 0) continue;
    held[worker] = job_info.rows[worker];
    for (const int other : lost)
      held[worker] += heir(worker, lost).rows_of(job_info.rows.at(other));
  }
  return plan_batches(*this, held, job_info.positions);
}

std::vector<int> Plan::spare_ranks() const {
  std::vector<int> ranks;
  std::ranges::set_difference(placement.workers, holders(), std::back_inserter(ranks));
  return ranks;
}

std::size_t Plan::slice() const {
  return table ? 0 : slice_length(sharding, hyperparameters.learning, config.consistency.sync);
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

Milestone Plan::milestone_at(double fraction) const {
  const auto part = [&](std::int64_t whole) {
    return static_cast<std::int64_t>(std::ceil(fraction * static_cast<double>(whole)));
  };
  return {part(end.steps), part(end.samples)};
}

Milestone Plan::milestone_after(Progress progress) const {
  return {end.steps,
          std::min(end.samples, round_up(progress.samples + 1, samples_between_evaluations))};
}

Settings Plan::settings() const {
  Settings settings = hyperparameters.derived;
  settings.insert(config.settings.begin(), config.settings.end());
  if (config.batch == 0) settings["batch"] = std::to_string(batch);
  if (participation) settings["select"] = participation->selector.name;
  settings["task"] = classifies() ? "classification" : "regression";
  if (epochs) settings["epochs"] = fmt::format("{}", *epochs);
  return settings;
}

}  // namespace drover
