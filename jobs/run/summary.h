#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "drover/core/clock.h"
#include "drover/optim/schedule.h"

namespace drover {

enum class Status : std::uint8_t { completed, target_reached, interrupted, failed };

/// The model's quality at one step. What was not measured is unset.
struct Quality {
  std::optional<double> train_loss;  ///< The whole objective.
  std::optional<double> test_loss;
  std::optional<double> test_accuracy;
  std::optional<double> test_mse;
};

/// How a run ended. Counts and times include those of the launches that it resumed.
struct Summary {
  Status status = Status::completed;
  Progress progress;
  double epochs = 0;
  Seconds train_seconds = 0;
  Seconds wall_seconds = 0;
  Quality quality;
  bool classifies = false;
  double staleness_mean = 0;
  std::int64_t staleness_max = 0;
  int servers = 0;
  int workers = 0;
  int groups = 0;
  int gpu_workers = 0;
  std::string out;
  std::string error;  ///< If it failed.

  /// One line.
  std::string json() const;
};

}  // namespace drover
