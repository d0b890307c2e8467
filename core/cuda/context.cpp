#include "drover/core/cuda/context.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <limits>
#include <string_view>
#include <thread>
#include <utility>

namespace drover::cuda {
namespace {

constexpr std::size_t kWorkspaceBytes = std::size_t{32} << 20U;  // What cuBLAS asks for on Hopper.

std::string mebibytes(double bytes) {
  return std::to_string(std::llround(std::ceil(bytes / (1 << 20)))) + " MiB";
}

void check_blas(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error(std::string("cuBLAS failed: ") + cublasGetStatusString(status) +
              "; `drover doctor` checks the GPUs");
}

int blas_size(std::size_t size) {
  if (size > std::numeric_limits<int>::max()) {
    throw Error("a matrix has more than 2^31 rows, which cuBLAS cannot take; lower --batch");
  }
  return static_cast<int>(size);
}

/// The length of a stored row, whether or not the matrix is read transposed.
int leading_dimension(const Matrix& m) {
  return std::max(1, blas_size(m.is_transposed ? m.rows : m.columns));
}

cublasOperation_t operation(const Matrix& m) {
  return m.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

}  // namespace

Context::Context(int ordinal, std::string name, Math math)
    : ordinal_(ordinal), name_(std::move(name)) {
  check(cudaSetDevice(ordinal_));
  stream_ = make_stream();
  workspace_ = allocate(kWorkspaceBytes);
  cublasHandle_t handle = nullptr;
  check_blas(cublasCreate(&handle));
  blas_.reset(handle);
  check_blas(cublasSetStream(handle, stream()));  // First, for it discards the workspace.
  check_blas(cublasSetWorkspace(handle, workspace_.get(), kWorkspaceBytes));
  check_blas(cublasSetMathMode(
      handle, math == Math::tf32 ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH));
}

cudaStream_t Context::stream() const {
  check(cudaSetDevice(ordinal_));
  return stream_.get();
}

cudaStream_t Context::stream_to_launch(std::size_t key) {
  if (watch_ && launched_.insert(key).second) (*drain_)();
  return stream();
}

double Context::free_memory() const {
  stream();
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total));
  return static_cast<double>(free);
}

Device::Memory Context::allocate(std::size_t bytes) {
  if (bytes == 0) return {};
  cudaStream_t queue = stream();
  void* address = nullptr;
  const cudaError_t status = cudaMalloc(&address, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();  // Or the next launch would be blamed for it.
    throw InputError(name_ + " is out of memory: " + mebibytes(static_cast<double>(bytes)) +
                     " more were needed, and " + mebibytes(free_memory()) +
                     " are free; lower --batch, or use a smaller --model");
  }
  check(status);
  Device::Memory memory(address, [ordinal = ordinal_, drain = drain_](void* allocated) {
    (*drain)();
    cudaSetDevice(ordinal);
    cudaFree(allocated);
  });
  check(cudaMemsetAsync(address, 0, bytes, queue));
  wait(queue);  // The first to use it may be another stream.
  return memory;
}

void Context::multiply(const Matrix& a, const Matrix& b, Floats product, bool add) {
  // cuBLAS chooses its kernel by the shape.
  const std::array<std::size_t, 5> shape{a.rows, a.columns, b.columns, operation(a), operation(b)};
  stream_to_launch(
      std::hash<std::string_view>()({reinterpret_cast<const char*>(shape.data()), sizeof shape}));
  const float one = 1;
  const float keep = add ? 1 : 0;
  // cuBLAS is column-major, and sees every row-major matrix transposed: (a b)' = b' a'.
  check_blas(cublasSgemm(blas_.get(), operation(b), operation(a), blas_size(b.columns),
                         blas_size(a.rows), blas_size(a.columns), &one, b.values.address(),
                         leading_dimension(b), a.values.address(), leading_dimension(a), &keep,
                         product.address(), std::max(1, blas_size(b.columns))));
}

void Context::wait(cudaStream_t queue) const {
  poll([&] { return cudaStreamQuery(queue); });
}

void Context::wait(const Event& event) const {
  poll([&] { return cudaEventQuery(event.get()); });
}

void Context::quiesce() const noexcept {
  (*drain_)();
  cudaSetDevice(ordinal_);
  cudaDeviceSynchronize();
}

void Context::set_watch(Watch watch, cudaStream_t watched) {
  watch_ = std::move(watch);
  *drain_ = [this, watched] {
    try {
      wait(watched);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next wait throws it again.
    }
  };
}

void Context::clear_watch() {
  watch_ = nullptr;
  *drain_ = [] {};
}

void Context::poll(const std::function<cudaError_t()>& query) const {
  constexpr Seconds kSpin = 500e-6;  // Longer than a small model's step.
  stream();
  const auto start = std::chrono::steady_clock::now();
  cudaError_t status = query();
  for (; status == cudaErrorNotReady; status = query()) {
    const std::chrono::duration<Seconds> waited = std::chrono::steady_clock::now() - start;
    if (waited.count() < kSpin) {
      std::this_thread::yield();  // NCCL's threads and the service thread may share this core.
      continue;
    }
    if (watch_) watch_(waited.count());
    std::this_thread::sleep_for(std::min(waited / 16, std::chrono::duration<Seconds>(1e-3)));
  }
  check(status);
  if (watch_) watch_(0);  // An aborted collective ends too, but leaves garbage.
}

}  // namespace drover::cuda
