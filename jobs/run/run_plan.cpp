#include "drover/jobs/run/run_plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "drover/core/text.h"
#include "drover/jobs/checkpoint/parallel_checkpoint.h"
#include "drover/jobs/resources/memory.h"
#include "drover/jobs/resources/rank_table.h"

namespace drover {
namespace {

Learning learn_from_gradients(const Module& module) {
  if (module.groups.empty()) {
    throw InputError(
        fmt::format("the servers cannot run this {}: {}; add --local-steps N, with which the "
                    "script's own optimizer takes the steps",
                    printable(module.optimizer), printable(module.obstacle)));
  }
  return {std::ranges::max(module.groups, {}, &ParameterGroup::momentum).options(),
          {},
          module.clip_norm};
}

Learning learn_from_local_steps(const RunConfig& config, int at_once) {
  OptimizerOptions optimizer = config.optimizer;
  if (!config.chose("optimizer")) optimizer.name = "sgd";
  const RuleInfo& rule = update_rules().at(optimizer.name);
  if (rule.traits.buffers_pushes) optimizer.buffer = rule.traits.buffer_for(at_once);
  return {optimizer, {config.local.server_lr.value_or(rule.server_lr(at_once))}};
}

}  // namespace

Team::Team(const RunConfig& config, Placement roles, const Hardware& hardware)
    : placement(std::move(roles)), groups(hardware.groups) {
  if (config.selection.takes_turns())
    participation.emplace(config.selection, config.consistency.sync, config.seed, groups.size(),
                          groups.size());
  require_slowed_workers(config.slowdowns, workers());
}

RunPlan::RunPlan(const RunConfig& asked, const Placement& roles, JobInfo found)
    : Team(asked, roles, found.hardware),
      config(asked),
      job_info(std::move(found)),
      module(job_info.module),
      sharding(module.floats, placement.servers),
      learning(config.steps_locally() ? learn_from_local_steps(config, in_rounds() ? 1 : at_once())
                                      : learn_from_gradients(module)),
      state_names(Optimizer(learning.optimizer).state_names()) {
  if (!in_rounds() && at_once() > 1 && Optimizer(learning.optimizer).momentum() > 0)
    learning.lookahead =
        config.lookahead.value_or(traits_of(learning.optimizer.name).lengthens_beta1 ? 2 : 1);
  if (module.embeddings.empty()) return;
  if (config.steps_locally())
    throw InputError(
        "local steps need a copy of the whole model, and an Embedding's rows stay on the servers; "
        "leave --local-steps and --algorithm out");
  if (groups.size() < workers())
    throw InputError(
        "a group sums whole gradients, and an Embedding's are sparse; add --group-size 1");
}

std::vector<TableStore::Options> RunPlan::tables(int shard, double memory) const {
  constexpr double kShareOfMemory = 0.7;
  std::vector<TableStore::Options> all;
  for (const ModuleEmbedding& each : module.embeddings) {
    const auto initialise = [seed = config.seed, table = static_cast<int>(all.size()),
                             range = each.init_range](Key key, std::span<float> row) {
      Random random(stream_key(seed, Purpose::weights, table, key));
      for (float& weight : row) weight = static_cast<float>(random.uniform(-range, range));
    };
    all.push_back({shard,
                   each.width,
                   {{.name = each.optimizer}, {each.lr}},
                   initialise,
                   kShareOfMemory * memory / static_cast<double>(module.embeddings.size())});
  }
  return all;
}

Manifest RunPlan::manifest() const {
  Manifest manifest{.settings = config.settings,
                    .model = {.layers = module.describe()},
                    .state_names = state_names,
                    .positions = {0}};
  manifest.settings["optimizer"] = learning.optimizer.name;
  if (participation) manifest.settings["select"] = participation->selector.name;
  return manifest;
}

ShardedModel RunPlan::sharded_model() const {
  ShardedModel model{.sharding = sharding, .state_names = state_names};
  for (const ModuleTensor& tensor : module.tensors) {
    if (tensor.role != ModuleTensor::Role::trained) continue;
    model.tensors.push_back({.name = tensor.name,
                             .shape = tensor.shape,
                             .axes = {{tensor.size(), 1}},
                             .offset = tensor.floats().begin});
  }
  for (const ModuleEmbedding& each : module.embeddings) {
    model.tables.push_back(
        {"embeddings/" + each.name,
         {.model = {.factors = each.width, .bias = false, .has_linear_part = false},
          .state_names = row_rules().at(each.optimizer).state,
          .optimizer = {.name = each.optimizer}}});
  }
  return model;
}

double RunPlan::dense_bytes() const {
  const std::size_t trained = module.floats * sizeof(float);  // A window has that twice.
  return static_cast<double>(module.window_bytes - module.embedding_bytes.size() - trained +
                             state_names.size() * trained);
}

std::vector<double> RunPlan::memory(int ranks) const {
  const auto bytes = [](std::size_t floats) { return static_cast<double>(floats * sizeof(float)); };
  std::vector<double> all(ranks, kProgramBytes);
  for (int group = 0; group < groups.size(); ++group)
    all[leader_rank(group)] += static_cast<double>(module.window_bytes) +
                               (config.compression.lossy() ? bytes(module.floats) : 0);
  const bool sums = (in_rounds() && groups.size() > 1) || config.compression.lossy();
  const std::size_t copies =
      ParallelCheckpoint::wanted(config, dense_bytes()) ? 2 : 1;  // A snapshot.
  const std::size_t arrays =
      copies * (1 + state_names.size()) + (sums ? 1 : 0) + (learning.lookahead > 0 ? 1 : 0);
  for (int shard = 0; shard < sharding.shards(); ++shard)
    all[sharding.rank_of(shard)] += bytes(arrays * sharding.range_of(shard).size());
  return all;
}

std::string RunPlan::banner(const std::vector<Location>& ranks,
                            const std::vector<RankInfo>& rank_infos,
                            const std::vector<std::string>& device_notices) const {
  std::string text = describe_ranks(placement, job_info.hardware, ranks,
                                    {.lists_all = config.dry_run, .rank_infos = rank_infos});
  for (const std::string& notice : device_notices) text += fmt::format("device   {}\n", notice);
  text += fmt::format("script   {}\nmodel    {}\n", printable(command_text(config.settings)),
                      module.describe());
  text += fmt::format("updates  {}; ", sync_modes().name_of(config.consistency.sync));
  text +=
      config.steps_locally()
          ? fmt::format("{}{} of {} for each push, and then {} with lr {:g} on the servers\n",
                        config.local.balanced ? "up to " : "", counted(config.local.count, "step"),
                        printable(module.optimizer), learning.optimizer.name, learning.schedule.lr)
          : fmt::format("{} on the servers, with {}\n", printable(module.optimizer),
                        counted(std::ssize(module.groups), "parameter group"));
  if (participation)
    text += fmt::format("selects  {} of {}, by {}\n", at_once(), groups.size(),
                        participation->selector.name);
  if (learning.lookahead > 0)
    text += fmt::format("reads    look ahead {:g} times their staleness\n", learning.lookahead);
  return text + fmt::format("out      {}", printable(config.out.string()));
}

}  // namespace drover
