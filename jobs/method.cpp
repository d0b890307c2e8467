#include "drover/jobs/method.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "drover/optim/row_optimizer.h"
#include "drover/workers/nn/architecture.h"

namespace drover {
namespace {

/// Past this, touching every weight in each step costs more than looking up a batch's own.
constexpr std::size_t kWidestDenseByDefault = 100'000;
constexpr double kWarmupShare = 0.05;

/// The flag that can be met only by a table, if there is one.
std::optional<std::string> demand_for_table(const Config& config) {
  if (factors_of(config.model)) return "--model " + config.model;
  if (!update_rules().contains(config.optimizer.name))
    return "--optimizer " + config.optimizer.name;
  if (config.weights == Weights::table) return "--weights table";
  return std::nullopt;
}

std::optional<std::string_view> obstacle_to_table(const Config& config) {
  const OptimizerOptions& optimizer = config.optimizer;
  if (config.weights == Weights::dense) return "--weights dense is set; leave it out";
  if (!is_linear(config.model) && !factors_of(config.model)) {
    return "a table has no hidden layers; use --model linear, logistic, softmax or fm:K";
  }
  if (config.consistency.sync == Sync::allreduce) {
    return "--sync allreduce has no servers to hold one; use --sync bsp";
  }
  if (config.local.any()) return "local steps need a copy of the whole model; leave them out";
  if (config.compression.lossy()) {
    return "what --compress holds back would grow with the table; leave it out";
  }
  if (config.groups.by_host || config.groups.size > 1) {
    return "a group sums whole gradients; leave --group-size out";
  }
  if ((config.chose("optimizer") && !row_rules().contains(optimizer.name)) ||
      optimizer.momentum > 0 || optimizer.beta1 || optimizer.beta2 || config.lookahead > 0) {
    return "running means move every row in every step; use --optimizer adagrad, ftrl or plain sgd";
  }
  return std::nullopt;
}

void refuse_if_blocked(const Config& config, const std::string& demand) {
  if (const auto obstacle = obstacle_to_table(config)) {
    throw InputError(fmt::format("{} needs a sparse table, but {}", demand, *obstacle));
  }
}

std::string default_optimizer(const Config& config, bool table) {
  return table || config.optimizer.l1 > 0 ? "adagrad" : "adam";
}

Schedule shape_schedule(const Config& config, const Circumstances& at) {
  const Decay decay =
      config.decay.value_or(config.optimizer.name == "ftrl" ? Decay::constant : Decay::linear);
  const bool decays_to_end = decay != Decay::constant && decay != Decay::inverse_sqrt;
  const std::int64_t warmup = std::llround(std::clamp(kWarmupShare * at.steps, 1.0, 1e15));
  return {0, decay, config.warmup.value_or(decays_to_end ? warmup : 0), at.horizon};
}

/// Plain SGD on squared error is stable, with any batch, below 2 over the squared norm of a row.
double default_local_lr(const Circumstances& at) {
  constexpr double kUsual = 0.1;
  return at.mean_squared_row > 0 ? std::min(kUsual, 1 / at.mean_squared_row) : kUsual;
}

/// Readers look ahead along the momentum, which must then last long enough to foretell the steps
/// that the other workers will make meanwhile.
void allow_for_staleness(const Config& config, int groups, Learning& learning) {
  const bool stale = groups > 1 && !in_rounds(config.consistency.sync);
  if (!stale || Optimizer(learning.optimizer).momentum() == 0) return;
  learning.lookahead = config.lookahead.value_or(1);
}

}  // namespace

void require_possible_weights(const Config& config) {
  if (const auto demand = demand_for_table(config)) refuse_if_blocked(config, *demand);
}

bool uses_table(const Config& config, const Problem& problem) {
  const std::size_t width = problem.shape.size();
  std::optional<std::string> demand = demand_for_table(config);
  if (width > Shape::kMaxSize) demand = demand.value_or("data with indices of 2^31 - 1 or more");
  if (!demand) {
    return problem.storage == Storage::sparse && width > kWidestDenseByDefault &&
           config.algorithm.empty() && !obstacle_to_table(config);
  }
  refuse_if_blocked(config, *demand);
  if (problem.storage == Storage::sparse) return true;
  throw InputError(fmt::format("{} needs sparse rows, as in a LIBSVM file, but the data has {}",
                               *demand, problem.describe()));
}

Method::Method(const Config& config, const Circumstances& circumstances)
    : learning{config.optimizer, {}, config.clip_norm},
      schedule(shape_schedule(config, circumstances)) {
  OptimizerOptions& optimizer = learning.optimizer;
  if (!config.chose("optimizer")) optimizer.name = default_optimizer(config, circumstances.table);
  const auto keep = [&](const char* flag, const auto& value) {
    derived[flag] = fmt::format("{}", value);
  };

  if (circumstances.table) {
    const RowRuleInfo& rule = row_rules().at(optimizer.name);
    state_names = rule.state;
    schedule.lr = config.lr.value_or(rule.default_lr);
    learning.schedule = schedule;
  } else {
    const DefaultLr& usual = update_rules().at(optimizer.name).default_lr;
    state_names = Optimizer(optimizer).state_names();
    schedule.lr = config.lr.value_or(config.local.any()     ? default_local_lr(circumstances)
                                     : circumstances.linear ? usual.linear_model
                                                            : usual.network);
    learning.schedule = schedule;
    if (config.local.any()) {
      local = {schedule, std::exchange(optimizer.l2, 0), config.local.proximal,
               std::exchange(learning.clip_norm, 0)};
      // A rule that normalises would undo a decay of the local step, so its own step decays.
      Schedule& flat = usual.normalises ? local->schedule : learning.schedule;
      flat = {schedule.lr};
      learning.schedule.lr = config.local.server_lr.value_or(usual.server);
      keep("server-lr", learning.schedule.lr);
      if (usual.normalises) schedule = learning.schedule;
    }
    if (optimizer.name == "fedbuff") {  // About two buffers are then applied during a push.
      optimizer.buffer = optimizer.buffer.value_or(ceil_div(circumstances.groups, 2));
      keep("buffer", *optimizer.buffer);
    }
    allow_for_staleness(config, circumstances.groups, learning);
  }
  keep("optimizer", optimizer.name);
  keep("weights", circumstances.table ? "table" : "dense");
  keep("lr", lr());
  keep("schedule", decays().name_of(schedule.decay));
  keep("warmup", schedule.warmup_steps);
}

}  // namespace drover
