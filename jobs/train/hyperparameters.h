#pragma once

#include <optional>
#include <string>
#include <vector>

#include "drover/jobs/train/train_config.h"
#include "drover/ps/server/shard.h"
#include "drover/workers/dense/local_descent.h"

namespace drover {

/// What the defaults depend on, beside the flags.
struct Circumstances {
  bool table = false;
  bool linear = false;  ///< The model has no hidden layer.
  int groups = 1;       ///< That train at once.

  double mean_squared_row = 0;  ///< 0 unless the model is a linear regression.
  double steps = 0;             ///< About how many the run makes.
  Progress horizon;
  bool batch_normalised = false;
  double rows = 0;          ///< Of training data.
  std::size_t factors = 0;  ///< In a table's row.
  /// The share of the target's variance that may be noise; 0 if the model is to have no prior.
  double noise = 0;
  bool classifies = false;
};

/// How gradients become weights, with every default settled.
struct Hyperparameters {
  Hyperparameters(const TrainConfig& config, const Circumstances& circumstances);

  Learning learning;                           ///< On the shards.
  std::optional<LocalDescent::Options> local;  ///< On the workers, if they take steps of their own.
  Schedule schedule;                           ///< Whichever of the two --schedule shapes.
  std::vector<std::string> state_names;
  double l2 = 0;     ///< Wherever it is applied.
  Settings derived;  ///< The defaults that a resumed run keeps.

  /// As --lr would set it.
  double lr() const { return local ? local->schedule.lr : schedule.lr; }

 private:
  void settle_table(const TrainConfig& config, const Circumstances& at);
  void settle_gradients(const TrainConfig& config, const Circumstances& at);
  void settle_local_steps(const TrainConfig& config, const Circumstances& at);
  void allow_for_staleness(const TrainConfig& config, const Circumstances& at);
  template <class Value>
  void keep(const char* flag, const Value& value);
};

}  // namespace drover
