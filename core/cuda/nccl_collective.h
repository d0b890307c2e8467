#pragma once

#include <memory>
#include <string>

#include "drover/core/cuda/context.h"

/// The build has either NCCL behind these, or no_nccl.cpp.
namespace drover::cuda {

/// Empty without NCCL.
std::string nccl_version();
std::string new_nccl_id();
std::unique_ptr<Collective> join_nccl(Context& context, const NcclMember& member);

}  // namespace drover::cuda
