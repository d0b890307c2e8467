#pragma once

#include "drover/core/device_array.h"
#include "drover/workers/nn/loss.h"
#include "drover/workers/sparse/dense_layers.h"
#include "drover/workers/sparse/key_batch.h"
#include "drover/workers/sparse/table_model.h"

namespace drover {

/// A table's model on a device. `weights` and `gradient` have a row for each of the batch's keys.
class TableNetwork {
 public:
  TableNetwork(Device& device, const TableModel& model, BatchBounds bounds);

  /// Scores the first `rows` of a batch, and returns their outputs.
  ConstFloats evaluate(ConstFloats weights, const KeyBatch& batch, std::size_t rows);
  /// Likewise, and overwrites `gradient` with that of their mean loss.
  void differentiate(ConstFloats weights, const KeyBatch& batch, std::size_t rows, Floats gradient);

  Score take_score() { return loss_.take_score(); }

 private:
  /// Of the linear part and the factorization machine. `table` leaves out the dense layers' rows.
  void forward_linear(ConstFloats table, const KeyBatch& batch, std::size_t rows, Floats y);
  void backward_linear(ConstFloats table, const KeyBatch& batch, const Matrix& dy, Floats gradient);

  Device& device_;
  TableModel model_;
  Loss loss_;
  DeviceArray<float> outputs_;
  DeviceArray<float> output_grad_;
  DeviceArray<float> sums_;     // These two are for factors: a row for each sample,
  DeviceArray<float> per_key_;  // and a number for each key.
  std::optional<DenseLayers> dense_;
  DeviceArray<float> second_gradient_;  // Of the table, if both parts have one.
};

}  // namespace drover
