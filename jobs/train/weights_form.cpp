#include "drover/jobs/train/weights_form.h"

#include <fmt/format.h>

#include <optional>
#include <string>

#include "drover/optim/optimizer.h"
#include "drover/optim/row_optimizer.h"
#include "drover/workers/nn/architecture.h"

namespace drover {
namespace {

/// Past this, touching every weight in each step costs more than looking up a batch's own.
constexpr std::size_t kWidestDenseByDefault = 100'000;

/// The flag that can be met only by a table, if there is one.
std::optional<std::string> demand_for_table(const TrainConfig& config) {
  if (factors_of(config.model)) return "--model " + config.model;
  if (!update_rules().contains(config.optimizer.name))
    return "--optimizer " + config.optimizer.name;
  if (config.weights == Weights::table) return "--weights table";
  if (config.min_count > 1) return "--min-count";
  if (config.evict_after > 0) return "--evict-after";
  return std::nullopt;
}

std::optional<std::string_view> obstacle_to_table(const TrainConfig& config) {
  if (config.clusters) return "k-means has only dense centres; add it to --ignore-columns";
  const OptimizerOptions& optimizer = config.optimizer;
  if (config.weights == Weights::dense) return "--weights dense is set; leave it out";
  if (!is_linear(config.model) && !factors_of(config.model) && !is_mlp(config.model)) {
    return "a table takes only --model linear, logistic, softmax, fm:K, mlp:W,W..., deepfm or "
           "dlrm, and no --dropout";
  }
  if (config.consistency.sync == Sync::allreduce) {
    return "--sync allreduce has no servers to hold one; use --sync bsp";
  }
  if (!config.frozen.empty()) return "a table has no layer to --freeze; leave that out";
  if (config.local.any()) return "local steps need a copy of the whole model; leave them out";
  if (config.selection.partition.clients > 0)
    return "logical clients' results are kept whole; leave --clients out";
  if (config.compression.replies != Compression::Kind::none)
    return "a table's rows are sent as they are; leave --compress-replies out";
  if (config.compression.lossy()) {
    return "what --compress holds back would grow with the table; leave it out";
  }
  if (config.groups.by_host || config.groups.size > 1) {
    return "a group sums whole gradients; leave --group-size out";
  }
  if ((config.chose("optimizer") && !row_rules().contains(optimizer.name)) ||
      optimizer.momentum > 0 || config.lookahead > 0 ||
      ((optimizer.beta1 || optimizer.beta2) && !config.chose("optimizer"))) {
    return "momentum moves every row in every step; use --optimizer adagrad, adam, ftrl or plain "
           "sgd";
  }
  return std::nullopt;
}

void refuse_if_blocked(const TrainConfig& config, const std::string& demand) {
  if (const auto obstacle = obstacle_to_table(config)) {
    throw InputError(fmt::format("{} needs a sparse table, but {}", demand, *obstacle));
  }
}

}  // namespace

void require_possible_weights(const TrainConfig& config) {
  if (const auto demand = demand_for_table(config)) refuse_if_blocked(config, *demand);
}

bool table_is_possible(const TrainConfig& config) {
  // A table's Adam is lazy, and so takes other steps than were asked for.
  return !obstacle_to_table(config) &&
         !(config.chose("optimizer") && config.optimizer.name == "adam");
}

bool uses_table(const TrainConfig& config, const Problem& problem) {
  const std::size_t width = problem.shape.size();
  std::optional<std::string> demand = demand_for_table(config);
  for (const std::size_t column : problem.schema.fields()) {
    if (!demand && problem.schema.columns[column].role == Schema::Role::id)
      demand = fmt::format("the column of ids, {},", problem.schema.title_of(column));
  }
  if (width > Shape::kMaxSize) demand = demand.value_or("data with indices of 2^31 - 1 or more");
  if (!demand) {
    return problem.storage == Storage::sparse && width > kWidestDenseByDefault &&
           config.algorithm.empty() && is_linear(config.model) && table_is_possible(config);
  }
  refuse_if_blocked(config, *demand);
  if (problem.storage == Storage::sparse) return true;
  throw InputError(fmt::format(
      "{} needs sparse rows, as in a LIBSVM file, or a file of columns, but the data has {}",
      *demand, problem.describe()));
}

}  // namespace drover
