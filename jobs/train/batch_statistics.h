#pragma once

#include <span>

#include "drover/jobs/runtime/control_rpc.h"
#include "drover/jobs/train/plan.h"

namespace drover {

/// Keeps the means and variances that a model's batch norms evaluate with.
///
/// They are measured afresh at the weights that are to be scored or saved (Wu and Johnson, 2021).
/// Running averages would describe each worker's own stale, looked-ahead or local weights instead.
/// Every call needs the workers to be idle, and does nothing for a model without buffers.
class BatchStatistics {
 public:
  /// `buffers` are the model's, and are right for `step`.
  BatchStatistics(ControlRpc& rpc, const Plan& plan, std::span<float> buffers, std::int64_t step)
      : rpc_(rpc), plan_(plan), buffers_(buffers), step_(step) {}

  /// Gives them to the workers.
  void send();
  /// Makes them right for this step, here and on the workers.
  void refresh(std::int64_t step);
  bool stale_at(std::int64_t step) const { return !buffers_.empty() && step != step_; }

 private:
  ControlRpc& rpc_;
  const Plan& plan_;
  std::span<float> buffers_;
  std::int64_t step_;
};

}  // namespace drover
