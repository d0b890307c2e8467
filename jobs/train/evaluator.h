#pragma once

#include "drover/jobs/metrics/summary.h"
#include "drover/jobs/runtime/control_rpc.h"
#include "drover/jobs/train/plan.h"
#include "drover/workers/nn/assessment.h"
#include "drover/workers/orders.h"

namespace drover {

/// Judges the model for the coordinator: how good it is, and whether it has diverged. All but
/// `watch` need the workers to be idle.
class Evaluator {
 public:
  Evaluator(ControlRpc& rpc, const Plan& plan) : rpc_(rpc), plan_(plan) {}

  /// Notes the loss that the launch starts from.
  void calibrate();

  // Each of these throws if the run has diverged.
  Quality evaluate(bool training_rows_too, std::int64_t step);
  void check_one_batch(std::int64_t step);
  /// Takes a report of training. One outlier does not end a run; a few bad reports in a row do.
  void watch(const Score& score, std::int64_t step);

  /// A warning, for a regression that is worse than predicting the mean of the training targets.
  std::optional<std::string> compare_with_mean(const Quality& quality) const;

 private:
  /// Adds the figures of any held-out rows that it scores.
  wire::Evaluation score(wire::Evaluate::Rows rows, Figures* held_out = nullptr);
  /// One amount, under squared error and without weights.
  bool has_plain_target() const;
  Norms norms_of_table();
  bool runaway(const Score& score) const;
  void require_sane(const Score& score, std::int64_t step) const;

  ControlRpc& rpc_;
  const Plan& plan_;
  double starting_loss_ = 0;
  int bad_reports_ = 0;
};

}  // namespace drover
