#pragma once

#include <cublasLt.h>

#include <array>
#include <map>
#include <optional>

#include "drover/core/cuda/context.h"

namespace drover::cuda {

/// Matrix products on cuBLASLt.
class Blas : Immovable {
 public:
  Blas(Context& context, Math math);
  ~Blas() { context_.drain(); }

  /// product = a b, and then the epilogue, in the same kernel if cuBLASLt has one.
  void multiply(const Matrix& a, const Matrix& b, Epilogue epilogue, Floats product);
  /// product += a b.
  void add_product(const Matrix& a, const Matrix& b, Floats product);

 private:
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  /// What cuBLASLt chooses its kernel by.
  struct Problem {
    std::size_t m, n, k;
    bool a_transposed, b_transposed, bias, relu;
    std::array<std::uint32_t, 3> alignments;  // Of a, b and the results, in bytes.

    auto operator<=>(const Problem&) const = default;
  };
  struct Plan {
    Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> description;
    Layout a, b, product;
    cublasLtMatmulAlgo_t algorithm;
  };
  struct Call;

  /// Returns false if cuBLASLt has no kernel for it.
  bool add_call(const Matrix& a, const Matrix& b, Epilogue epilogue, Floats product, bool add);
  std::optional<Plan> make_plan(const Problem& problem, const float* bias) const;

  Context& context_;
  cublasComputeType_t precision_;
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
  std::map<Problem, std::optional<Plan>> plans_;
};

/// Applies an epilogue to a product with so many columns, in a pass of its own.
void finish_product(Context& context, Epilogue epilogue, Floats product, std::size_t columns);

}  // namespace drover::cuda
