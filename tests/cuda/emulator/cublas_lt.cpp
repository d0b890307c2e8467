// cuBLASLt: float32 products, with a bias and a ReLU.
#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <memory>

#include "cuda/emulator/blas_call.h"
#include "cuda/emulator/memory.h"
#include "cuda/emulator/product.h"
#include "cuda/emulator/settings.h"

struct cublasLtContext {  // NOLINT(readability-identifier-naming): the name is NVIDIA's.
  int device = 0;
};

namespace drover::emulator {
namespace {

struct Layout {
  std::size_t rows, columns, leading;
};

struct Description {
  unsigned bits;
  std::int32_t on_a = CUBLAS_OP_N, on_b = CUBLAS_OP_N;
  std::uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const float* bias = nullptr;
};

/// The algorithm that they choose is the wishes themselves, which a call is then held to.
struct Wishes {
  std::uint64_t workspace = 0;
  std::array<std::uint32_t, 4> alignments{256, 256, 256, 256};
};

template <class T, class Handle>
T& as(Handle handle) {
  return *reinterpret_cast<T*>(handle);
}

template <class Handle, class T>
cublasStatus_t create(Handle* handle, T value) {
  *handle = reinterpret_cast<Handle>(new T(value));
  return CUBLAS_STATUS_SUCCESS;
}

template <class T, class Handle>
cublasStatus_t destroy(Handle handle) {
  delete &as<T>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t assign(T& field, const void* value, std::size_t bytes) {
  if (bytes != sizeof(T)) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&field, value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

Operand operand(const void* address, cublasLtMatrixLayout_t layout, std::int32_t operation) {
  const auto [rows, columns, leading] = as<Layout>(layout);
  const Operand stored{static_cast<const float*>(address), rows, columns, leading};
  return operation == CUBLAS_OP_N ? stored : stored.flipped();
}

void require(bool legal, const char* problem) {
  if (!legal) refuse(cudaErrorInvalidValue, problem);
}

}  // namespace

// NOLINTBEGIN(readability-*): the names are NVIDIA's.
extern "C" {

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  const cudaError_t status = attempt([&] { *handle = new cublasLtContext{current_device()}; });
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  const std::unique_ptr<cublasLtContext> owned(handle);
  return blas_call(handle, [&] { synchronise(handle->device); });
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          std::uint64_t rows, std::uint64_t columns,
                                          std::int64_t leading) {
  if (type != CUDA_R_32F || rows == 0 || columns == 0 || leading < static_cast<std::int64_t>(rows))
    return CUBLAS_STATUS_INVALID_VALUE;
  return create(layout, Layout{rows, columns, static_cast<std::size_t>(leading)});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy<Layout>(layout);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* description,
                                        cublasComputeType_t precision, cudaDataType_t scale) {
  const std::map<cublasComputeType_t, unsigned> bits{{CUBLAS_COMPUTE_32F, kFp32Bits},
                                                     {CUBLAS_COMPUTE_32F_FAST_TF32, kTf32Bits},
                                                     {CUBLAS_COMPUTE_32F_FAST_16BF, kBf16Bits}};
  if (scale != CUDA_R_32F || !bits.contains(precision) ||
      (bits.at(precision) == kBf16Bits && settings().fault == "no_bf16")) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  return create(description, Description{bits.at(precision)});
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t description) {
  return destroy<Description>(description);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t description,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, std::size_t bytes) {
  auto& mine = as<Description>(description);
  if (name == CUBLASLT_MATMUL_DESC_TRANSA) return assign(mine.on_a, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_TRANSB) return assign(mine.on_b, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_EPILOGUE) return assign(mine.epilogue, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_BIAS_POINTER) return assign(mine.bias, value, bytes);
  return CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* wishes) {
  return create(wishes, Wishes{});
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t wishes) {
  return destroy<Wishes>(wishes);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t wishes,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, std::size_t bytes) {
  auto& mine = as<Wishes>(wishes);
  if (name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) return assign(mine.workspace, value, bytes);
  return assign(mine.alignments.at(name - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES), value,
                bytes);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t handle, cublasLtMatmulDesc_t description, cublasLtMatrixLayout_t,
    cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
    cublasLtMatmulPreference_t wishes, int, cublasLtMatmulHeuristicResult_t results[], int* found) {
  if (settings().fault == "no_epilogue" &&
      as<Description>(description).epilogue != CUBLASLT_EPILOGUE_DEFAULT)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  return blas_call(handle, [&] {
    std::memcpy(&results->algo, wishes, sizeof(Wishes));
    *found = 1;
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t of_a,
                              const void* b, cublasLtMatrixLayout_t of_b, const void* beta,
                              const void* c, cublasLtMatrixLayout_t of_c, void* d,
                              cublasLtMatrixLayout_t of_d, const cublasLtMatmulAlgo_t* algorithm,
                              void* workspace, std::size_t workspace_bytes, cudaStream_t stream) {
  return blas_call(handle, [&] {
    const auto& [bits, on_a, on_b, epilogue, bias] = as<Description>(description);
    const bool biased = (epilogue & CUBLASLT_EPILOGUE_BIAS) != 0;
    const Product p{operand(a, of_a, on_a),           operand(b, of_b, on_b),
                    operand(d, of_d, CUBLAS_OP_N),    *static_cast<const float*>(alpha),
                    *static_cast<const float*>(beta), bits,
                    biased ? bias : nullptr,          (epilogue & CUBLASLT_EPILOGUE_RELU) != 0};
    require(c == d && of_c == of_d, "only products in place are emulated");
    require(p.a.columns == p.b.rows && p.a.rows == p.c.rows && p.b.columns == p.c.columns,
            "the shapes of a product do not agree");
    require(!biased || bias != nullptr, "the epilogue has no bias");

    Wishes promised;
    std::memcpy(static_cast<void*>(&promised), algorithm, sizeof promised);
    const auto keeps = [&](const void* address, std::size_t which) {
      return reinterpret_cast<std::uintptr_t>(address) % promised.alignments.at(which) == 0;
    };
    require(keeps(a, 0) && keeps(b, 1) && keeps(c, 2) && keeps(d, 3) && keeps(p.bias, 3),
            "an operand is less aligned than its algorithm was promised");
    require(workspace_bytes >= promised.workspace &&
                reinterpret_cast<std::uintptr_t>(workspace) % 256 == 0 &&
                is_allocated(handle->device, workspace, workspace_bytes),
            "the workspace is too small, or is not aligned device memory");
    find_current_stream(stream)->launch(p.node());
  });
}

cublasStatus_t cublasLtGetProperty(libraryPropertyType type, int* value) {
  *value = type == MAJOR_VERSION ? CUBLAS_VER_MAJOR : CUBLAS_VER_MINOR;
  if (type == PATCH_LEVEL) *value = CUBLAS_VER_PATCH;
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasLtGetStatusString(cublasStatus_t status) {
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
