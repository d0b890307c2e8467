#include "drover/core/cuda/graph_cache.h"

#include <algorithm>

namespace drover::cuda {
namespace {

/// A graph of fewer operations is no quicker to launch than they are.
constexpr std::size_t kFewestOperations = 3;
/// Making a graph costs about as much as ten launches of its operations, so it waits to see them
/// recur. By then the libraries have also done whatever they do at a first call.
constexpr std::size_t kLaunchesBeforeCapture = 2;
/// A job has a few dozen that recur. Sparse batches can make any number that do not.
constexpr std::size_t kMostSequences = 512;
constexpr std::size_t kMostOperations = 1 << 14;

/// The node of the kernel that a capturing stream was given last.
cudaGraphNode_t last_node(cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  const cudaGraphNode_t* nodes = nullptr;
  std::size_t count = 0;
#if CUDART_VERSION >= 13000
  check(cudaStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &nodes, nullptr, &count));
#else
  check(cudaStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &nodes, &count));
#endif
  if (count != 1) throw Error("a captured kernel has no node of its own");
  return *nodes;
}

}  // namespace

void GraphCache::launch(std::span<const Operation> operations, cudaStream_t stream) {
  if (loaded_.size() > kMostOperations) loaded_.clear();
  if (operations.size() < kFewestOperations) return issue(operations, stream);
  Sequence& sequence = find(operations);
  if (sequence.launches++ == kLaunchesBeforeCapture) capture(sequence, stream);
  if (!sequence.instance) return issue(operations, stream);
  for (std::size_t i = 0; i < operations.size(); ++i) {
    if (sequence.operations[i] == operations[i]) continue;
    operations[i].replace(sequence.instance.get(), sequence.nodes[i]);
    sequence.operations[i] = operations[i];
  }
  check(cudaGraphLaunch(sequence.instance.get(), stream));
}

GraphCache::Sequence& GraphCache::find(std::span<const Operation> operations) {
  std::size_t hash = 0;
  for (const Operation& operation : operations) hash = hash * 0x100000001b3 + operation.hash();
  if (sequences_.size() == kMostSequences && !sequences_.contains(hash)) {
    before_loading_();
    sequences_.clear();
  }
  Sequence& sequence = sequences_[hash];
  if (!std::ranges::equal(operations, sequence.operations, &Operation::can_replace))
    sequence = {{operations.begin(), operations.end()}};
  return sequence;
}

void GraphCache::issue(std::span<const Operation> operations, cudaStream_t stream) {
  for (const Operation& operation : operations) {
    if (loaded_.insert(operation.hash()).second) before_loading_();
    operation.issue(stream);
  }
}

/// If a library or the driver will not be captured, the sequence goes on without a graph.
void GraphCache::capture(Sequence& sequence, cudaStream_t stream) {
  before_loading_();
  // NCCL's threads go on calling CUDA meanwhile.
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  try {
    for (const Operation& operation : sequence.operations) {
      operation.issue(stream);
      sequence.nodes.push_back(operation.is_kernel() ? last_node(stream) : nullptr);
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a real fault recurs when it is issued.
  }
  cudaGraph_t graph = nullptr;
  const bool ended = cudaStreamEndCapture(stream, &graph) == cudaSuccess;
  sequence.graph.reset(graph);
  cudaGraphExec_t instance = nullptr;
  if (ended && sequence.nodes.size() == sequence.operations.size() &&
      cudaGraphInstantiateWithFlags(&instance, graph, 0) == cudaSuccess) {
    sequence.instance.reset(instance);
  }
  cudaGetLastError();
}

}  // namespace drover::cuda
