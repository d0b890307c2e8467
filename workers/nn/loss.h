#pragma once

#include <cstdint>
#include <vector>

#include "drover/core/device_array.h"
#include "drover/core/registry.h"
#include "drover/workers/data/batch.h"
#include "drover/workers/data/labels.h"
#include "drover/workers/nn/loss_kernels.h"
#include "drover/workers/nn/score.h"

namespace drover {

const Registry<LossKind>& loss_kinds();

/// Scores batches. The sums stay on the device until they are asked for.
class Loss {
 public:
  Loss(Device& device, LossKind kind, std::size_t max_rows);

  /// Adds the batch to the score, and writes the gradient of its summed loss over `rows_in_all`.
  void score(const Batch& batch, ConstFloats outputs, Floats output_grad, std::size_t rows_in_all);
  /// Everything scored since the last call.
  Score take_score();

 private:
  Device& device_;
  LossKind kind_;
  std::int64_t rows_ = 0;
  std::vector<Tally> host_tallies_;
  Mirror<Tally> tallies_;
};

}  // namespace drover
