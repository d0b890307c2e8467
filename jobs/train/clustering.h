// What is particular to --model kmeans:K in a job.
#pragma once

#include <cmath>
#include <optional>

#include "drover/jobs/checkpoint/checkpoint.h"
#include "drover/jobs/train/train_config.h"
#include "drover/workers/nn/score.h"

namespace drover {

/// Adds the flags that k-means runs under, wherever `settings` is silent.
void add_clustering_defaults(Settings& settings);
/// Refuses those of the user's that mean nothing to it.
void check_clustering_flags(const Settings& given, const TrainConfig& config);

/// Tells when Lloyd's steps have stopped lowering the inertia.
class Convergence {
 public:
  Convergence(const TrainConfig& config, const Manifest& start);

  /// Some of a step's rows.
  void add(const Score& score) { inertia_ += score.loss; }
  void end_step();
  bool reached() const {
    return last_ >= (1 - min_improvement_) * before_last_ && !std::isinf(last_);
  }
  void save(Manifest& manifest) const;

 private:
  double min_improvement_;
  double inertia_ = 0;
  double last_ = kNever;
  double before_last_ = kNever;
};

}  // namespace drover
