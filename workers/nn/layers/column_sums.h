#pragma once

#include "drover/core/device_array.h"
#include "drover/workers/nn/layer.h"
#include "drover/workers/nn/norm_kernels.h"

namespace drover::layers {

/// Two sums down each column of a matrix, in a fixed order.
class ColumnSums {
 public:
  ColumnSums() = default;
  ColumnSums(Device& device, std::size_t max_rows, std::size_t columns)
      : columns_(columns),
        parts_(device, ceil_div(max_rows, kTermsInPart) * 2 * columns),
        totals_(device, 2 * columns) {}

  /// Returns all the first sums and then all the second, which last until the next call.
  template <class Terms>
  const float* of(Device& device, const Terms& terms, std::size_t rows) {
    const std::size_t parts = ceil_div(rows, kTermsInPart);
    device.for_each(parts, columns_,
                    ColumnSumsKernel<Terms>{terms, parts_.span().address(), rows, columns_});
    device.sum_rows(parts_.span().first(parts * 2 * columns_), totals_.span());
    return totals_.span().address();
  }

  /// Takes the last sums for the gradients of a bias and a weight.
  void write_to(Device& device, const Gradients& grad) const {
    device.for_each(columns_, SplitSumsKernel{totals_.span().address(), grad.bias.address(),
                                              grad.weights.address(), columns_});
  }

 private:
  std::size_t columns_ = 0;
  DeviceArray<float> parts_, totals_;
};

}  // namespace drover::layers
