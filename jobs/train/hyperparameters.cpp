#include "drover/jobs/train/hyperparameters.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "drover/core/text.h"
#include "drover/optim/row_optimizer.h"

namespace drover {
namespace {

/// How many pushes are in the making at once; 1 if none is ever stale.
double overlap(const TrainConfig& config, const Circumstances& at) {
  return in_rounds(config.consistency.sync) ? 1 : at.groups;
}

/// Stale gradients do most harm at the start, when the weights change fastest.
Schedule shape_schedule(const TrainConfig& config, const Circumstances& at) {
  const Decay decay = config.decay.value_or(derives_weights(config.optimizer.name) ? Decay::constant
                                                                                   : Decay::linear);
  const bool decays_to_end = decay != Decay::constant && decay != Decay::inverse_sqrt;
  const bool careful = !at.table && config.lookahead != 0;
  const double share = std::min(0.25, 0.05 * std::sqrt(careful ? overlap(config, at) : 1));
  const std::int64_t warmup = std::llround(std::clamp(share * at.steps, 1.0, 1e15));
  return {0, decay, config.warmup.value_or(decays_to_end ? warmup : 0), at.horizon};
}

/// The share of its usual step size that a rule can take with `pushes` in the making at once.
double staleness_cut(const OptimizerOptions& optimizer, double pushes) {
  // OAA's gains rise on signs that agree, as stale ones do for longer.
  if (traits_of(optimizer.name).counts_overshoots && pushes > 1) return 0.5 / pushes;
  const double tolerated = update_rules().at(optimizer.name).default_lr.normalises ? 8 : 2;
  return std::min(1.0, std::sqrt(tolerated / pushes));
}

/// Plain SGD on squared error is stable, with any batch, below 2 over the squared norm of a row.
double default_local_lr(const Circumstances& at) {
  constexpr double kUsual = 0.1;
  return at.mean_squared_row > 0 ? std::min(kUsual, 1 / at.mean_squared_row) : kUsual;
}

/// The penalty that counts for as much as so many rows of pure noise. It is rounded, so that the
/// order of the rows does not show in it.
double prior(double rows, const Circumstances& at) {
  return parse_real(fmt::format("{:.3g}", rows * at.noise / at.rows)).value();
}

}  // namespace

template <class Value>
void Hyperparameters::keep(const char* flag, const Value& value) {
  derived[flag] = fmt::format("{}", value);
}

Hyperparameters::Hyperparameters(const TrainConfig& config, const Circumstances& circumstances)
    : learning{config.optimizer, {}, config.clip_norm},
      schedule(shape_schedule(config, circumstances)) {
  OptimizerOptions& optimizer = learning.optimizer;
  if (!config.chose("optimizer") && (circumstances.table || optimizer.l1 > 0)) {
    optimizer.name = "adagrad";
  }
  if (circumstances.table) {
    settle_table(config, circumstances);
    l2 = optimizer.l2;
  } else {
    if (circumstances.noise > 0)
      optimizer.l2 = prior(circumstances.classifies ? 40 : 20, circumstances);
    l2 = optimizer.l2;
    state_names = Optimizer(optimizer).state_names();
    if (traits_of(optimizer.name).buffers_pushes) {
      optimizer.buffer =
          optimizer.buffer.value_or(traits_of(optimizer.name).buffer_for(circumstances.groups));
      keep("buffer", *optimizer.buffer);
      if (static_cast<double>(*optimizer.buffer) > std::ceil(circumstances.steps)) {
        throw InputError(
            fmt::format("the run makes about {:.0f} pushes, which would never fill a --buffer of "
                        "{}; lower that or --local-steps, or train for longer",
                        std::ceil(circumstances.steps), *optimizer.buffer));
      }
    }
    if (config.local.any()) {
      settle_local_steps(config, circumstances);
    } else {
      settle_gradients(config, circumstances);
    }
    allow_for_staleness(config, circumstances);
    if (traits_of(optimizer.name).lengthens_beta1) keep("beta1", Optimizer(optimizer).momentum());
  }
  if (!config.chose("l2")) keep("l2", l2);
  keep("optimizer", optimizer.name);
  keep("weights", circumstances.table ? "table" : "dense");
  keep("lr", lr());
  keep("schedule", decays().name_of(schedule.decay));
  keep("warmup", schedule.warmup_steps);
}

void Hyperparameters::settle_table(const TrainConfig& config, const Circumstances& at) {
  const RowRuleInfo& rule = row_rules().at(learning.optimizer.name);
  state_names = rule.state;
  schedule.lr = config.lr.value_or(rule.default_lr * (at.linear ? 1 : 0.25));
  learning.schedule = schedule;
  OptimizerOptions& optimizer = learning.optimizer;
  optimizer.factors = at.factors;
  if (at.noise == 0 || config.chose("l2")) return;
  // Most ids are rare, so each weight gets a prior that counts for as much as so many rows
  // of pure noise.
  constexpr double kWeightPrior = 12;
  constexpr double kFactorPrior = 80;
  optimizer.l2 = prior(kWeightPrior, at);
  if (at.factors == 0 || optimizer.factor_l2) return;
  optimizer.factor_l2 = prior(kFactorPrior, at);
  keep("factor-l2", *optimizer.factor_l2);
}

void Hyperparameters::settle_gradients(const TrainConfig& config, const Circumstances& at) {
  const DefaultLr& usual = update_rules().at(learning.optimizer.name).default_lr;
  const double cut =
      config.lookahead == 0 ? 1 : staleness_cut(learning.optimizer, overlap(config, at));
  const double network =
      at.batch_normalised && config.init_from.empty() ? usual.batch_normalised : usual.network;
  schedule.lr = config.lr.value_or(cut * (at.linear ? usual.linear_model : network));
  learning.schedule = schedule;
}

void Hyperparameters::settle_local_steps(const TrainConfig& config, const Circumstances& at) {
  const RuleInfo& rule = update_rules().at(learning.optimizer.name);
  const DefaultLr& usual = rule.default_lr;
  local = {schedule, std::exchange(learning.optimizer.l2, 0), config.local.proximal,
           std::exchange(learning.clip_norm, 0)};
  learning.schedule = schedule;
  // A rule that normalises would undo a decay of the local step, so its own step decays instead.
  (usual.normalises ? local->schedule : learning.schedule) = {};
  local->optimizer = config.local.optimizer;
  local->schedule.lr = config.lr.value_or(
      local->optimizer == "sgd" ? default_local_lr(at)
                                : update_rules().at(local->optimizer).default_lr.network);
  learning.schedule.lr = config.local.server_lr.value_or(rule.server_lr(overlap(config, at)));
  schedule = usual.normalises ? learning.schedule : local->schedule;
  keep("server-lr", learning.schedule.lr);
}

/// Readers look ahead along the momentum, which must then last long enough to foretell the steps
/// that the other workers will make meanwhile.
void Hyperparameters::allow_for_staleness(const TrainConfig& config, const Circumstances& at) {
  OptimizerOptions& optimizer = learning.optimizer;
  if (overlap(config, at) == 1 || Optimizer(optimizer).momentum() == 0) return;
  const bool adam = traits_of(optimizer.name).lengthens_beta1;
  // What top-k holds back arrives later still: by about a quarter of the steps that it takes to
  // send as many entries as there are.
  const Compression& compression = config.compression;
  const double held =
      compression.kind == Compression::Kind::top_k ? 0.25 / compression.fraction : 0;
  learning.lookahead = config.lookahead.value_or(adam ? 2 + held / (overlap(config, at) - 1) : 1);
  if (learning.lookahead == 0 || !adam || optimizer.beta1) return;

  const double steps_remembered = std::min(12.5 * overlap(config, at) + 2 * held, at.steps / 20);
  optimizer.beta1 = 1 - 1 / std::clamp(steps_remembered, 10.0, 1000.0);
}

}  // namespace drover
