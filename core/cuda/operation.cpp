#include "drover/core/cuda/operation.h"

#include <functional>
#include <string_view>

namespace drover::cuda {

void Operation::issue(cudaStream_t stream) const {
  if (!is_kernel()) return call_(argument_.data(), stream);
  void* argument = const_cast<char*>(argument_.data());  // It is only read.
  check(cudaLaunchKernel(entry_, blocks_, kThreadsPerBlock, &argument, 0, stream));
}

bool Operation::can_replace(const Operation& other) const {
  return is_kernel() ? entry_ == other.entry_ : *this == other;
}

std::size_t Operation::hash() const {
  if (is_kernel()) return std::hash<const void*>()(entry_);
  return std::hash<decltype(call_)>()(call_) ^
         std::hash<std::string_view>()({argument_.data(), argument_.size()});
}

void Operation::replace(cudaGraphExec_t graph, cudaGraphNode_t node) const {
  void* argument = const_cast<char*>(argument_.data());
  const cudaKernelNodeParams launch{
      const_cast<void*>(entry_), blocks_, kThreadsPerBlock, 0, &argument, nullptr};
  check(cudaGraphExecKernelNodeSetParams(graph, node, &launch));
}

}  // namespace drover::cuda
