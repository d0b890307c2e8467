#pragma once

#include <optional>

#include "drover/workers/nn/sequential.h"
#include "drover/workers/sparse/embedding_kernels.h"
#include "drover/workers/sparse/key_batch.h"

namespace drover {

/// A DenseDesign on a device. `own` is its rows of the table, and `table` has a row for each of the
/// batch's other keys.
class DenseLayers {
 public:
  DenseLayers(Device& device, const TableModel& model, std::size_t max_rows);

  /// Returns the outputs of a batch's first `rows`.
  ConstFloats forward(ConstFloats own, ConstFloats table, const KeyBatch& batch, std::size_t rows);
  /// Overwrites both gradients.
  void backward(const KeyBatch& batch, const Matrix& output_grad, Floats own_grad,
                Floats table_grad);

 private:
  Device& device_;
  DenseDesign design_;
  embedding::Layout layout_;
  Sequential top_;
  std::optional<Sequential> bottom_;
  DeviceArray<float> flat_;
  DeviceArray<float> flat_grad_;
  DeviceArray<float> pooled_;
  DeviceArray<float> pooled_grad_;
  DeviceArray<float> inputs_;
};

}  // namespace drover
