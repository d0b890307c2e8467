// What nvcc builds in. It is included ahead of each .cu file that the host compiler reads.
#pragma once

#include <cuda_runtime_api.h>

#include "cuda/emulator/launch.h"

// NOLINTBEGIN(bugprone-reserved-identifier)
#undef __global__
#undef __launch_bounds__
#define __global__
#define __launch_bounds__(...)
// NOLINTEND(bugprone-reserved-identifier)

#define DROVER_CUDA_LAUNCH(entry, blocks, threads, stream, ...)                                   \
  ::drover::emulator::launch_grid([](const auto&... given) { entry(given...); }, blocks, threads, \
                                  stream, __VA_ARGS__)

using drover::emulator::blockDim;   // NOLINT(misc-unused-using-decls)
using drover::emulator::blockIdx;   // NOLINT(misc-unused-using-decls)
using drover::emulator::gridDim;    // NOLINT(misc-unused-using-decls)
using drover::emulator::threadIdx;  // NOLINT(misc-unused-using-decls)
