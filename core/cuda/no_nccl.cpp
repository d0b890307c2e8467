#include "drover/core/cuda/nccl_collective.h"

namespace drover::cuda {

std::string nccl_version() {
  return {};
}

std::string new_nccl_id() {
  throw Error("the CUDA module was built without NCCL");
}

std::unique_ptr<Collective> join_nccl(Context&, const NcclMember&) {
  throw Error("the CUDA module was built without NCCL");
}

}  // namespace drover::cuda
