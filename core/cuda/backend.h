#pragma once

#include <memory>

#include "drover/core/cuda/context.h"

namespace drover::cuda {

std::unique_ptr<GpuBackend> make_backend(KernelTable kernels);

}  // namespace drover::cuda
