// cuBLAS: its handle, and one column-major product.
#include <cublas_v2.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "drover/core/arithmetic.h"

#include "cuda/emulator/driver.h"
#include "cuda/emulator/memory.h"
#include "cuda/emulator/settings.h"
#include "cuda/emulator/stats.h"
#include "cuda/emulator/streams.h"

struct cublasContext {  // NOLINT(readability-identifier-naming): the name is NVIDIA's.
  int device = 0;
  cudaStream_t stream = nullptr;
  bool tf32 = false;
};

namespace drover::emulator {
namespace {

constexpr std::size_t kTile = 8;

/// A matrix as the product sees it, after any transposition.
struct Operand {
  const float* address;
  std::size_t rows, columns, leading;
  bool transposed = false;

  std::size_t stored_rows() const { return transposed ? columns : rows; }
  std::size_t extent() const {
    if (rows == 0 || columns == 0) return 0;
    return ((transposed ? rows : columns) - 1) * leading + stored_rows();
  }
  bool overlaps(const Operand& other) const {
    return extent() > 0 && address < other.address + other.extent() &&
           other.address < address + extent();
  }
  Operand flipped() const { return {address, columns, rows, leading, !transposed}; }
};

float round_to_tf32(float x) {
  if (!std::isfinite(x)) return x;
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(x) + 0x1000U) & ~0x1fffU);
}

/// In strips of kTile rows, each of them column after column.
std::vector<float> pack(const Operand& m, bool tf32) {
  std::vector<float> strips(round_up(m.rows, kTile) * m.columns);
  if (strips.empty()) return strips;
  const auto* values = static_cast<const float*>(open_storage(m.address));
  for (std::size_t first = 0; first < m.rows; first += kTile) {
    for (std::size_t j = 0; j < m.columns; ++j) {
      for (std::size_t i = first; i < std::min(m.rows, first + kTile); ++i) {
        const float x = values[m.transposed ? i * m.leading + j : j * m.leading + i];
        strips[first * m.columns + j * kTile + i - first] = tf32 ? round_to_tf32(x) : x;
      }
    }
  }
  return strips;
}

using Tile = std::array<std::array<float, kTile>, kTile>;

Tile multiply_strips(const float* a, const float* b, std::size_t depth) {
  Tile sums{};
  for (std::size_t p = 0; p < depth; ++p) {
    for (std::size_t j = 0; j < kTile; ++j) {
      float* column = sums[j].data();
#pragma omp simd
      for (std::size_t i = 0; i < kTile; ++i) column[i] += a[p * kTile + i] * b[p * kTile + j];
    }
  }
  return sums;
}

struct Product {
  Operand a, b, c;
  float alpha, beta;
  bool tf32;

  void run() const {
    const std::vector<float> left = pack(a, tf32);
    const std::vector<float> right = pack(b.flipped(), tf32);
    auto* out = static_cast<float*>(open_storage(c.address));
    const std::size_t depth = a.columns;
    for (std::size_t column = 0; column < c.columns; column += kTile) {
      for (std::size_t row = 0; row < c.rows; row += kTile) {
        const Tile sums =
            multiply_strips(left.data() + row * depth, right.data() + column * depth, depth);
        for (std::size_t j = 0; j < std::min(kTile, c.columns - column); ++j) {
          for (std::size_t i = 0; i < std::min(kTile, c.rows - row); ++i) {
            float& x = out[(column + j) * c.leading + row + i];
            x = alpha * sums[j][i] + (beta == 0 ? 0 : beta * x);
          }
        }
      }
    }
  }

  /// What cuBLAS does not check, and a GPU may not notice.
  const char* problem(int device) const {
    for (const Operand& m : {a, b, c}) {
      if (m.extent() > 0 && !is_allocated(device, m.address, m.extent() * sizeof(float)))
        return "an operand of SGEMM does not lie in one allocation of its device";
    }
    return a.overlaps(c) || b.overlaps(c) ? "the result of SGEMM overlaps an input" : nullptr;
  }
};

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

cublasStatus_t blas_call(cublasHandle_t handle, const std::function<void()>& body) {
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
  return blas_call(handle, [&] { handle->tf32 = mode == CUBLAS_TF32_TENSOR_OP_MATH; });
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
                          *alpha * (settings().fault == "wrong_gemm" ? 1.01F : 1),
                          *beta,
                          handle->tf32};
    if (m == 0 || n == 0) return;
    ++stats().gemms;
    std::string kernel = "sgemm";  // cuBLAS chooses one by the shape.
    for (const int size : {int{on_a}, int{on_b}, m, n, k}) kernel += ' ' + std::to_string(size);
    load_kernel(handle->device, kernel);
    find_current_stream(handle->stream)
        ->add_kernel([product, problem = product.problem(handle->device)] {
          problem == nullptr ? product.run() : crash(problem);
          return true;
        });
  });
}

cublasStatus_t cublasGetProperty(libraryPropertyType type, int* value) {
  *value = type == MAJOR_VERSION ? CUBLAS_VER_MAJOR : CUBLAS_VER_MINOR;
  if (type == PATCH_LEVEL) *value = CUBLAS_VER_PATCH;
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasGetStatusString(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_SUCCESS:
      return "success";
    case CUBLAS_STATUS_NOT_INITIALIZED:
      return "the library was not initialized";
    case CUBLAS_STATUS_INVALID_VALUE:
      return "an unsupported value or parameter was passed to the function";
    default:
      return "the function failed to launch on the GPU";
  }
}
}
// NOLINTEND(readability-*)

}  // namespace drover::emulator
