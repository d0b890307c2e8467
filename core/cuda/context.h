#pragma once

#include <cublas_v2.h>

#include <functional>
#include <memory>
#include <string>
#include <typeindex>
#include <unordered_map>
#include <unordered_set>

#include "drover/core/cuda/runtime.h"
#include "drover/core/gpu.h"

namespace drover::cuda {

class Context;

/// How to launch each kernel that was built for the GPU, by its type.
using KernelTable =
    std::unordered_map<std::type_index, void (*)(Context& context, const void* kernel,
                                                 std::size_t rows, std::size_t columns)>;

/// One GPU, with the stream on which all its arithmetic runs, and cuBLAS on that stream.
class Context : Immovable {
 public:
  /// Called with the seconds waited so far while the host waits for the GPU, and with 0 once it
  /// has. It throws to give up.
  using Watch = std::function<void(Seconds waited)>;

  Context(int ordinal, std::string name, Math math);

  const std::string& name() const { return name_; }
  /// Also makes this the calling thread's GPU; threads do not inherit that.
  cudaStream_t stream() const;

  /// The stream, for launching the kernel that `key` stands for. CUDA loads a kernel at its first
  /// launch, which may wait for a collective with no deadline; so this waits for it first, with
  /// one.
  cudaStream_t stream_to_launch(std::size_t key);

  /// Zeroed.
  Device::Memory allocate(std::size_t bytes);
  double free_memory() const;

  /// product = a b, or product += a b.
  void multiply(const Matrix& a, const Matrix& b, Floats product, bool add);

  /// These poll, because a blocking wait never returns from a stream on which NCCL has failed.
  void wait(cudaStream_t queue) const;
  void wait(const Event& event) const;
  /// For destructors: waits for every stream, and reports nothing.
  void quiesce() const noexcept;
  /// `watched` is the stream that may stall, until `watch` gives up on it.
  void set_watch(Watch watch, cudaStream_t watched);
  void clear_watch();

  /// Set once host memory could not be pinned.
  bool copies_may_block = false;

 private:
  void poll(const std::function<cudaError_t()>& query) const;

  int ordinal_;
  std::string name_;
  Watch watch_;
  std::unordered_set<std::size_t> launched_;  // Since the watch was set.
  /// Polls the watched stream ahead of a call that would wait for it with no deadline. It is shared
  /// with allocations, because freeing one is such a call.
  std::shared_ptr<std::function<void()>> drain_ = std::make_shared<std::function<void()>>([] {});
  Stream stream_;
  Device::Memory workspace_;
  Owned<cublasHandle_t, cublasDestroy> blas_;
};

}  // namespace drover::cuda
