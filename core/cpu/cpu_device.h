#pragma once

#include <memory>

#include "drover/core/device.h"

namespace drover {

/// The CPU back end, on `threads` threads counting the caller's.
std::unique_ptr<Device> make_cpu_device(int threads);

}  // namespace drover
