#pragma once

#include <cublas_v2.h>

#include "cuda/emulator/driver.h"

namespace drover::emulator {

/// Runs the body of a call of cuBLAS or cuBLASLt.
template <class Handle>
cublasStatus_t blas_call(Handle handle, const std::function<void()>& body) {
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  const cudaError_t status = attempt([&] {
    if (handle->device != current_device())
      refuse(cudaErrorInvalidDevice, "the cuBLAS handle is not of this thread's current device");
    body();
  });
  if (status == cudaSuccess) return CUBLAS_STATUS_SUCCESS;
  return status == cudaErrorInvalidValue ? CUBLAS_STATUS_INVALID_VALUE
                                         : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // namespace drover::emulator
