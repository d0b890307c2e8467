#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "drover/jobs/runtime/config.h"
#include "drover/optim/row_optimizer.h"
#include "drover/workers/cluster/centres.h"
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
  std::optional<LossKind> loss;  ///< Binary cross-entropy stands for --loss multilabel.
  bool balances_classes = false;
  std::map<std::string, double> class_weights;
  Weights weights = Weights::automatic;
  std::optional<double> dropout;
  std::vector<std::string> frozen;
  Augmentation augmentation;

  std::string algorithm;
  std::optional<double> max_server_memory;
  std::int64_t min_count = 1;
  std::int64_t evict_after = 0;

  std::optional<double> epochs;
  std::optional<double> target_accuracy;
  std::optional<double> target_loss;
  std::string metric;  ///< Empty for the usual one.
  std::optional<std::int64_t> patience;
  std::optional<double> eval_every;
  std::optional<std::size_t> clusters;  ///< Of k-means.
  std::optional<double> min_improvement;

  /// Whether the user has left it to Drover how the model is fitted. If not, their numbers are for
  /// the plain objective on the data as it is.
  bool leaves_tuning() const {
    return !chose("optimizer") && !chose("lr") && !chose("l2") && optimizer.l1 == 0 &&
           algorithm.empty() && !dropout && init_from.empty();
  }

  /// An MLP that is left to train for as long as it likes would fit a small table's noise.
  bool guards_against_noise() const {
    return leaves_tuning() && is_mlp(model) && !epochs && !steps;
  }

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
    if (loss) data.goal = goal_of(*loss);
    if (goal != Goal::automatic) data.goal = goal;
    if ((clusters = kmeans::clusters_of(model))) {
      loss = LossKind::squared_distance;
      data.labelled = data.table.supervised = false;
    }
    data.table.one_output = factors_of(model).has_value();
    data.table.keyed = data.table.one_output || weights == Weights::table || min_count > 1 ||
                       evict_after > 0 || derives_weights(optimizer.name);
  }
};

}  // namespace drover
