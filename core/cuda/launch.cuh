#pragma once

#include <algorithm>
#include <cstddef>
#include <type_traits>
#include <typeindex>
#include <unordered_map>

#include "drover/core/arithmetic.h"
#include "drover/core/cuda/context.h"

// The only launch in the project. The tests' emulator defines its own, for the host compiler.
#ifndef DROVER_CUDA_LAUNCH
#define DROVER_CUDA_LAUNCH(entry, blocks, threads, stream, ...) \
  entry<<<blocks, threads, 0, stream>>>(__VA_ARGS__)
#endif

namespace drover::cuda {

inline constexpr unsigned kThreadsPerBlock = 256;

// Asking for only one block on a multiprocessor keeps the compiler from spilling to fit more.
template <class Kernel>
__global__ void __launch_bounds__(kThreadsPerBlock, 1)
    run_kernel(Kernel kernel, std::size_t count, std::size_t columns) {
  const std::size_t stride = std::size_t{gridDim.x} * blockDim.x;
  for (std::size_t i = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += stride) {
    if constexpr (std::is_invocable_v<Kernel, std::size_t>) {
      kernel(i);
    } else {
      kernel(i / columns, i % columns);
    }
  }
}

/// Calls kernel(i), or kernel(row, column), over a grid.
template <class Kernel>
void launch(cudaStream_t stream, const Kernel& kernel, std::size_t rows, std::size_t columns = 1) {
  constexpr std::size_t kMostBlocks = 1 << 16;
  const std::size_t count = rows * columns;
  if (count == 0) return;
  const auto blocks =
      static_cast<unsigned>(std::min(ceil_div(count, kThreadsPerBlock), kMostBlocks));
  DROVER_CUDA_LAUNCH(run_kernel<Kernel>, blocks, kThreadsPerBlock, stream, kernel, count, columns);
  check(cudaGetLastError());
}

template <class Kernel>
void launch(Context& context, const Kernel& kernel, std::size_t rows, std::size_t columns = 1) {
  launch(context.stream_to_launch(typeid(Kernel).hash_code()), kernel, rows, columns);
}

/// Builds kernels for the GPU, so that Device::for_each can find them.
template <class... Kernels>
void add_kernels(KernelTable& table) {
  ((table[typeid(Kernels)] =
        [](Context& context, const void* kernel, std::size_t rows, std::size_t columns) {
          launch(context, *static_cast<const Kernels*>(kernel), rows, columns);
        }),
   ...);
}

}  // namespace drover::cuda
