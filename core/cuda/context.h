#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <typeindex>
#include <unordered_map>
#include <vector>

#include "drover/core/cuda/graph_cache.h"
#include "drover/core/gpu.h"

namespace drover::cuda {

class Context;

/// How to launch each kernel that was built for the GPU, by its type.
using KernelTable =
    std::unordered_map<std::type_index, void (*)(Context& context, const void* kernel,
                                                 std::size_t rows, std::size_t columns)>;

/// One GPU, with the stream on which all its arithmetic runs.
class Context : Immovable {
 public:
  /// Called with the seconds waited so far while the host waits for the GPU, and with 0 once it
  /// has. It throws to give up.
  using Watch = std::function<void(Seconds waited)>;

  Context(int ordinal, std::string name);
  ~Context() { *drain_ = nullptr; }

  const std::string& name() const { return name_; }
  /// Makes this the calling thread's GPU; threads do not inherit that.
  void select() const;

  /// Operations are held back until `submit`, which every wait calls too.
  void add(const Operation& operation);
  void submit();
  /// With every operation on it, and its GPU selected.
  cudaStream_t stream();

  /// Zeroed.
  Device::Memory allocate(std::size_t bytes);
  double free_memory() const;
  /// For the libraries' calls, one after another.
  DeviceSpan<std::byte> workspace() const;

  /// These poll, because a blocking wait never returns from a stream on which NCCL has failed.
  void wait(cudaStream_t queue);
  void wait(const Event& event);
  /// Call it before whatever may wait for a collective with no deadline: freeing memory, or loading
  /// a kernel. It submits, and waits for the collectives under the watch. The next wait reports any
  /// failure.
  void drain() noexcept;
  /// For destructors: waits for every stream, and reports nothing.
  void quiesce() noexcept;
  /// `watched` is the stream that may stall, until `watch` gives up on it.
  void set_watch(Watch watch, cudaStream_t watched);
  void clear_watch() { watch_ = nullptr; }

  /// Set once host memory could not be pinned.
  bool copies_may_block = false;

 private:
  void poll(const std::function<cudaError_t()>& query);

  int ordinal_;
  std::string name_;
  Watch watch_;
  cudaStream_t watched_ = nullptr;
  std::optional<Error> failure_;  // Of a submission, whose operations are lost.
  /// Shared with allocations, which may outlive this.
  std::shared_ptr<std::function<void()>> drain_;
  std::vector<Operation> pending_, submitted_;
  Stream stream_;
  GraphCache graphs_;
  Device::Memory workspace_;
};

}  // namespace drover::cuda
