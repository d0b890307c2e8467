#pragma once

#include <optional>
#include <string>
#include <vector>

#include "drover/jobs/runtime/config.h"
#include "drover/optim/row_optimizer.h"
#include "drover/workers/data/augmentation.h"
#include "drover/workers/data/problem.h"
#include "drover/workers/nn/architecture.h"

namespace drover {

enum class Weights : std::uint8_t { automatic, dense, table };

/// What is left unset here depends on the data, and is settled in the Plan.
struct TrainConfig : TrainingConfig, DataConfig, PushConfig {
  Source test;
  Source validation;
  Goal goal = Goal::automatic;
  Weights weights = Weights::automatic;
  std::optional<double> dropout;
  std::vector<std::string> frozen;
  Augmentation augmentation;

  std::string algorithm;
  std::optional<double> max_server_memory;

  std::optional<double> epochs;
  std::optional<double> target_accuracy;
  std::optional<double> target_loss;
  std::string metric;  ///< Empty for the usual one.
  std::optional<std::int64_t> patience;
  std::optional<double> eval_every;

  /// As the user chose it, whatever carries it out.
  bool asks_allreduce() const { return setting(settings, "sync") == "allreduce"; }

  void derive() {
    TrainingConfig::derive();
    // Compressed gradients cannot be added on their way. So each worker adds up one part of them,
    // and gives the others that part's weights, which is a round on colocated servers.
    if (asks_allreduce() && compression.any()) {
      consistency.sync = Sync::bsp;
      servers = {.colocated = true};
      groups = {.size = 1};
    }
    if (goal != Goal::automatic) data.goal = goal;
    data.table.one_output = factors_of(model).has_value();
    data.table.keyed =
        data.table.one_output || weights == Weights::table || derives_weights(optimizer.name);
  }
};

}  // namespace drover
