#pragma once

#include <functional>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "drover/core/cuda/operation.h"

namespace drover::cuda {

/// Puts sequences of operations on a stream, and those that recur as one CUDA graph each.
///
/// A step differs from the last only in a few kernels' arguments: where the batch lies, a random
/// key, the step size. So the graph is kept, and those nodes are changed before each launch.
class GraphCache {
 public:
  /// `before_loading` is called before anything that may load a kernel or allocate.
  explicit GraphCache(std::function<void()> before_loading)
      : before_loading_(std::move(before_loading)) {}

  void launch(std::span<const Operation> operations, cudaStream_t stream);

 private:
  struct Sequence {
    std::vector<Operation> operations;   // As the graph has them.
    std::vector<cudaGraphNode_t> nodes;  // Of those that are kernels.
    std::size_t launches = 0;
    Owned<cudaGraph_t, cudaGraphDestroy> graph;  // It owns the nodes.
    Owned<cudaGraphExec_t, cudaGraphExecDestroy> instance;
  };

  Sequence& find(std::span<const Operation> operations);
  void issue(std::span<const Operation> operations, cudaStream_t stream);
  void capture(Sequence& sequence, cudaStream_t stream);

  std::function<void()> before_loading_;
  std::unordered_map<std::size_t, Sequence> sequences_;  // By hash.
  std::unordered_set<std::size_t> loaded_;               // Hashes of operations.
};

}  // namespace drover::cuda
