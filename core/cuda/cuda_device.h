#pragma once

#include <memory>
#include <string>

#include "drover/core/cuda/context.h"

namespace drover::cuda {

std::unique_ptr<Device> make_device(int ordinal, std::string name, Math math,
                                    const KernelTable& kernels);

/// Of a device from make_device.
Context& context_of(Device& device);

/// The oldest GPU that the kernels were built for, as 75 for compute capability 7.5.
int oldest_architecture();

}  // namespace drover::cuda
