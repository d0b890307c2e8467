#pragma once

#include "drover/core/cuda/context.h"
#include "drover/core/device_array.h"

namespace drover::cuda {

/// Products with a sparse matrix, as Device has them.
class SparseProducts {
 public:
  SparseProducts(Device& device, Context& context) : device_(device), context_(context) {}

  void multiply(const SparseMatrix& a, const Matrix& b, Epilogue epilogue, Floats product);
  void multiply_transposed(const SparseMatrix& a, const Matrix& b, Floats product);

 private:
  Device& device_;
  Context& context_;
  DeviceArray<unsigned> bounds_;
  DeviceArray<unsigned long long> sums_;  // Zeros between calls.
};

}  // namespace drover::cuda
