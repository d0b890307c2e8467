// Graphs that are captured from one stream, and so are chains.
#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "cuda/emulator/driver.h"
#include "cuda/emulator/launch.h"
#include "cuda/emulator/settings.h"
#include "cuda/emulator/stats.h"

// NOLINTBEGIN(readability-*): the names are NVIDIA's.
struct CUgraph_st {
  std::shared_ptr<std::deque<drover::emulator::Node>> nodes;
};

struct CUgraphExec_st {
  std::weak_ptr<std::deque<drover::emulator::Node>> origin;  // Whose nodes' handles name its own.
  std::deque<drover::emulator::Node> nodes;
};

namespace drover::emulator {

extern "C" {

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  return runtime_call([&] {
    const std::shared_ptr<Stream> stream = find_current_stream(handle);
    if (stream->captured || mode == cudaStreamCaptureModeGlobal)
      refuse(cudaErrorIllegalState, "the capture has begun, or would forbid other threads' calls");
    stream->captured.emplace();
  });
}

#if CUDART_VERSION >= 13000
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t handle, cudaStreamCaptureStatus*,
                                     unsigned long long*, cudaGraph_t*,
                                     const cudaGraphNode_t** last, const cudaGraphEdgeData**,
                                     std::size_t* count) {
#else
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t handle, cudaStreamCaptureStatus*,
                                     unsigned long long*, cudaGraph_t*,
                                     const cudaGraphNode_t** last, std::size_t* count) {
#endif
  return runtime_call([&] {
    static cudaGraphNode_t node = nullptr;  // As the real array, it lasts until the next call.
    auto& captured = find_stream(handle)->captured;
    *count = captured && !captured->empty() ? 1 : 0;
    if (*count == 1) node = reinterpret_cast<cudaGraphNode_t>(&captured->back());
    *last = &node;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* graph) {
  return runtime_call([&] {
    auto captured = std::exchange(find_stream(handle)->captured, std::nullopt);
    *graph = nullptr;
    if (!captured) refuse(cudaErrorIllegalState, "the stream is not capturing");
    if (settings().fault == "no_capture") throw Refusal{cudaErrorStreamCaptureInvalidated};
    *graph = new CUgraph_st{std::make_shared<std::deque<Node>>(std::move(*captured))};
  });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* instance, cudaGraph_t graph,
                                          unsigned long long) {
  return runtime_call([&] {
    ++stats().graphs;
    *instance = new CUgraphExec_st{graph->nodes, *graph->nodes};
  });
}

cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t instance, cudaGraphNode_t handle,
                                             const cudaKernelNodeParams* launch) {
  return runtime_call([&] {
    const auto origin = instance->origin.lock();
    if (!origin) refuse(cudaErrorInvalidValue, "the node's graph was destroyed");
    const auto found = std::ranges::find(*origin, reinterpret_cast<const Node*>(handle),
                                         [](const Node& node) { return &node; });
    Node changed = kernel_node(*launch);
    if (found == origin->end() || found->kernel != changed.kernel)
      refuse(cudaErrorInvalidValue, "the graph has no such node of this kernel");
    instance->nodes[found - origin->begin()] = std::move(changed);
    ++stats().node_updates;
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t instance, cudaStream_t handle) {
  return runtime_call([&] {
    const std::shared_ptr<Stream> stream = find_current_stream(handle);
    for (const Node& node : instance->nodes) node.enqueue(*stream);
    ++stats().launches;
    ++stats().graph_launches;
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t instance) {
  delete instance;
  return cudaSuccess;
}
}
// NOLINTEND(readability-*)

}  // namespace drover::emulator
