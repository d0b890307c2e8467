// cuBLASLt is column-major, and sees every row-major matrix transposed: (a b)' = b' a'. So its A is
// our b, and its B is our a.
#include <algorithm>
#include <limits>

#include "drover/core/cuda/blas.h"
#include "drover/core/cuda/launch.cuh"

namespace drover::cuda {
namespace {

/// On [row, column]. The bias may be null.
struct EpilogueKernel {
  const float* bias;
  float* product;
  std::size_t width;
  bool relu;

  DROVER_HOST_DEVICE void operator()(std::size_t row, std::size_t j) const {
    const float sum = product[row * width + j] + (bias == nullptr ? 0 : bias[j]);
    product[row * width + j] = relu && sum < 0 ? 0 : sum;
  }
  DROVER_HOST_DEVICE void arrays(auto visit) { visit(product); }
  DROVER_HOST_DEVICE void column_arrays(auto visit) {
    if (bias != nullptr) visit(bias);
  }
};

void check_blas(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error(std::string("cuBLAS failed: ") + cublasLtGetStatusString(status) +
              "; `drover doctor` checks the GPUs");
}

/// Unless it is told less, cuBLASLt takes every address to be a multiple of 256.
std::uint32_t alignment_of(const float* address) {
  const auto bits = static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(address)) | 256U;
  return bits & -bits;
}

cublasComputeType_t precision_of(Math math) {
  if (math == Math::bf16) return CUBLAS_COMPUTE_32F_FAST_16BF;
  return math == Math::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

cublasLtEpilogue_t epilogue_of(bool bias, bool relu) {
  if (bias) return relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
  return relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT;
}

template <class Value>
void set(cublasLtMatmulDesc_t description, cublasLtMatmulDescAttributes_t name, Value value) {
  check_blas(cublasLtMatmulDescSetAttribute(description, name, &value, sizeof value));
}

template <class Value>
void set(cublasLtMatmulPreference_t wishes, cublasLtMatmulPreferenceAttributes_t name,
         Value value) {
  check_blas(cublasLtMatmulPreferenceSetAttribute(wishes, name, &value, sizeof value));
}

/// Of a row-major matrix, which is stored transposed if it is read so.
cublasLtMatrixLayout_t make_layout(std::size_t rows, std::size_t columns, bool transposed) {
  if (transposed) std::swap(rows, columns);
  if (std::max(rows, columns) > std::numeric_limits<int>::max())
    throw Error("a matrix has more than 2^31 rows, which cuBLAS cannot take; lower --batch");
  cublasLtMatrixLayout_t layout = nullptr;
  check_blas(cublasLtMatrixLayoutCreate(&layout, CUDA_R_32F, columns, rows,
                                        static_cast<std::int64_t>(columns)));
  return layout;
}

[[noreturn]] void refuse_product(const Matrix& a, const Matrix& b) {
  throw Error("cuBLAS has no kernel for a product of " + std::to_string(a.rows) + " by " +
              std::to_string(a.columns) + " by " + std::to_string(b.columns) + "; lower --batch");
}

}  // namespace

struct Blas::Call {
  const Blas* blas;
  const Plan* plan;
  const float *a, *b, *bias;
  float* product;
  std::size_t add;

  void operator()(cudaStream_t stream) const {
    const float one = 1;
    const auto keep = static_cast<float>(add);
    const DeviceSpan<std::byte> workspace = blas->context_.workspace();
    if (bias != nullptr) set(plan->description.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
    check_blas(cublasLtMatmul(blas->handle_.get(), plan->description.get(), &one, b, plan->b.get(),
                              a, plan->a.get(), &keep, product, plan->product.get(), product,
                              plan->product.get(), &plan->algorithm, workspace.address(),
                              workspace.size(), stream));
  }
};

Blas::Blas(Context& context, Math math) : context_(context), precision_(precision_of(math)) {
  cublasLtHandle_t handle = nullptr;
  check_blas(cublasLtCreate(&handle));
  handle_.reset(handle);
}

void Blas::multiply(const Matrix& a, const Matrix& b, Epilogue epilogue, Floats product) {
  if (add_call(a, b, epilogue, product, false)) return;
  if (!add_call(a, b, {}, product, false)) refuse_product(a, b);
  finish_product(context_, epilogue, product.first(a.rows * b.columns), b.columns);
}

void Blas::add_product(const Matrix& a, const Matrix& b, Floats product) {
  if (!add_call(a, b, {}, product, true)) refuse_product(a, b);
}

bool Blas::add_call(const Matrix& a, const Matrix& b, Epilogue epilogue, Floats product, bool add) {
  const float* bias = epilogue.bias.empty() ? nullptr : epilogue.bias.address();
  const Problem problem{a.rows,
                        b.columns,
                        a.columns,
                        a.is_transposed,
                        b.is_transposed,
                        bias != nullptr,
                        epilogue.relu,
                        {alignment_of(a.values.address()), alignment_of(b.values.address()),
                         std::min(alignment_of(product.address()), alignment_of(bias))}};
  auto found = plans_.find(problem);
  if (found == plans_.end()) {
    context_.drain();  // Choosing a kernel may load it.
    found = plans_.emplace(problem, make_plan(problem, bias)).first;
  }
  const std::optional<Plan>& plan = found->second;
  if (!plan) return false;
  context_.add(Operation::library(Call{this, &*plan, a.values.address(), b.values.address(), bias,
                                       product.address(), add ? 1U : 0U}));
  return true;
}

std::optional<Blas::Plan> Blas::make_plan(const Problem& problem, const float* bias) const {
  Plan plan{nullptr, Layout(make_layout(problem.m, problem.k, problem.a_transposed)),
            Layout(make_layout(problem.k, problem.n, problem.b_transposed)),
            Layout(make_layout(problem.m, problem.n, false))};
  cublasLtMatmulDesc_t description = nullptr;
  check_blas(cublasLtMatmulDescCreate(&description, precision_, CUDA_R_32F));
  plan.description.reset(description);
  set(description, CUBLASLT_MATMUL_DESC_TRANSA, problem.b_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(description, CUBLASLT_MATMUL_DESC_TRANSB, problem.a_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(description, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(problem.bias, problem.relu));
  if (problem.bias) set(description, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);

  cublasLtMatmulPreference_t wishes = nullptr;
  check_blas(cublasLtMatmulPreferenceCreate(&wishes));
  const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owned(wishes);
  set(wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{context_.workspace().size()});
  set(wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem.alignments[1]);
  set(wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem.alignments[0]);
  set(wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem.alignments[2]);
  set(wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem.alignments[2]);

  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      handle_.get(), description, plan.b.get(), plan.a.get(), plan.product.get(),
      plan.product.get(), wishes, 1, &best, &found);
  if (status != CUBLAS_STATUS_NOT_SUPPORTED) check_blas(status);
  if (found == 0) return std::nullopt;
  plan.algorithm = best.algo;
  return plan;
}

void finish_product(Context& context, Epilogue epilogue, Floats product, std::size_t columns) {
  if (epilogue.bias.empty() && !epilogue.relu) return;
  launch(context,
         EpilogueKernel{epilogue.bias.empty() ? nullptr : epilogue.bias.address(),
                        product.address(), columns, epilogue.relu},
         product.size() / columns, columns);
}

}  // namespace drover::cuda
