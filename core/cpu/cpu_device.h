#pragma once

#include <memory>

#include "drover/core/device.h"

namespace drover {

/// The CPU back end, on `threads` threads counting the caller's.
std::unique_ptr<Device> make_cpu_device(int threads, Math math = Math::fp32);

/// Whether it has AMX or AVX-512 BF16. Without them, a device keeps to float32.
bool cpu_has_bf16();

}  // namespace drover
