// cuBLAS, as the benchmark's floor uses it: its handle, and one column-major product.
#include <cublasLt.h>
#include <cublas_v2.h>

#include <algorithm>
#include <memory>

#include "cuda/emulator/blas_call.h"
#include "cuda/emulator/memory.h"
#include "cuda/emulator/product.h"

struct cublasContext {  // NOLINT(readability-identifier-naming): the name is NVIDIA's.
  int device = 0;
  cudaStream_t stream = nullptr;
  unsigned bits = drover::emulator::kFp32Bits;
};

namespace drover::emulator {
namespace {

void require_legal(int parameter, bool legal) {
  if (legal) return;
  refuse(cudaErrorInvalidValue, "On entry to SGEMM parameter number " + std::to_string(parameter) +
                                    " had an illegal value");
}

Operand operand(int parameter, const float* address, int rows, int columns, int leading,
                cublasOperation_t operation) {
  const bool transposed = operation != CUBLAS_OP_N;
  require_legal(parameter, leading >= std::max(1, transposed ? columns : rows));
  const auto size = [](int n) { return static_cast<std::size_t>(n); };
  return {address, size(rows), size(columns), size(leading), transposed};
}

}  // namespace

// NOLINTBEGIN(readability-*): the names are NVIDIA's.
extern "C" {

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  const cudaError_t status = attempt([&] { *handle = new cublasContext{current_device()}; });
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  const std::unique_ptr<cublasContext> owned(handle);
  return blas_call(handle, [&] { synchronise(handle->device); });
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return blas_call(handle, [&] { handle->stream = stream; });
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, std::size_t bytes) {
  return blas_call(handle, [&] {
    if (reinterpret_cast<std::uintptr_t>(workspace) % 256 != 0 ||
        !is_allocated(handle->device, workspace, bytes)) {
      refuse(cudaErrorInvalidValue, "the cuBLAS workspace is not aligned device memory");
    }
  });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return blas_call(
      handle, [&] { handle->bits = mode == CUBLAS_TF32_TENSOR_OP_MATH ? kTf32Bits : kFp32Bits; });
}

cublasStatus_t cublasSgemm(cublasHandle_t handle, cublasOperation_t on_a, cublasOperation_t on_b,
                           int m, int n, int k, const float* alpha, const float* a, int lda,
                           const float* b, int ldb, const float* beta, float* c, int ldc) {
  return blas_call(handle, [&] {
    require_legal(1, on_a <= CUBLAS_OP_C);
    require_legal(2, on_b <= CUBLAS_OP_C);
    require_legal(3, m >= 0);
    require_legal(4, n >= 0);
    require_legal(5, k >= 0);
    const Product product{operand(8, a, m, k, lda, on_a),
                          operand(10, b, k, n, ldb, on_b),
                          operand(13, c, m, n, ldc, CUBLAS_OP_N),
                          *alpha,
                          *beta,
                          handle->bits};
    if (m > 0 && n > 0) find_current_stream(handle->stream)->launch(product.node());
  });
}

const char* cublasGetStatusString(cublasStatus_t status) {
  return cublasLtGetStatusString(status);
}
}
// NOLINTEND(readability-*)

}  // namespace drover::emulator
