#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "drover/core/arithmetic.h"
#include "drover/core/cuda/context.h"
#include "drover/core/cuda/warp.cuh"

// How CUDA's calls name a __global__ function. The tests' emulator defines its own.
#ifndef DROVER_CUDA_ENTRY
#define DROVER_CUDA_ENTRY(function) reinterpret_cast<const void*>(function)
#endif

// The three ways to run a kernel over a grid: a thread for each element, a thread for four of them,
// and a warp for each row.
namespace drover::cuda {

template <class Kernel>
struct Grid {
  Kernel kernel;
  std::size_t threads, columns;
};

/// Calls visit(i) for this thread's share of [0, count).
template <class Visit>
__device__ void for_each_thread(std::size_t count, Visit visit) {
  const std::size_t stride = std::size_t{gridDim.x} * blockDim.x;
  for (std::size_t i = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += stride)
    visit(i);
}

template <class Kernel>
inline constexpr bool kTakesOneIndex = std::is_invocable_v<Kernel, std::size_t>;

// Asking for only one block on a multiprocessor keeps the compiler from spilling to fit more.
template <class Kernel>
__global__ void __launch_bounds__(kThreadsPerBlock, 1) run_elements(Grid<Kernel> grid) {
  for_each_thread(grid.threads, [&](std::size_t i) {
    if constexpr (kTakesOneIndex<Kernel>) {
      grid.kernel(i);
    } else {
      grid.kernel(i / grid.columns, i % grid.columns);
    }
  });
}

template <class Kernel>
__global__ void __launch_bounds__(kThreadsPerBlock, 1) run_warps(Grid<Kernel> grid) {
  for_each_thread(grid.threads, [&](std::size_t i) { grid.kernel.run(i / Warp::kLanes, Warp()); });
}

inline constexpr std::size_t kVectorFloats = 4;

/// Points one of a kernel's arrays at four of its floats, held in registers. They come and go in
/// one instruction each, and the compiler drops the load if they are overwritten. The pointer is
/// left dangling, for a reference back to it would force both onto the stack.
template <class Float>
class InRegisters {
 public:
  __device__ InRegisters(Float*& array, std::size_t first)
      : home_(array + first), floats_(*reinterpret_cast<const Vector*>(home_)) {
    array = floats_.at;
  }
  InRegisters(const InRegisters&) = delete;
  __device__ ~InRegisters() {
    if constexpr (!std::is_const_v<Float>) *reinterpret_cast<Vector*>(home_) = floats_;
  }

 private:
  struct alignas(kVectorFloats * sizeof(float)) Vector {
    float at[kVectorFloats];  // NOLINT(modernize-avoid-c-arrays): std::array is for the host.
  };

  Float* home_;
  Vector floats_;
};

template <class Kernel>
__global__ void __launch_bounds__(kThreadsPerBlock, 1) run_vectors(Grid<Kernel> grid) {
  for_each_thread(grid.threads, [&](std::size_t vector) {
    const std::size_t first = vector * kVectorFloats;
    Kernel kernel = grid.kernel;
    if constexpr (!kTakesOneIndex<Kernel>)
      kernel.column_arrays([&](auto*&... each) { ((each += first % grid.columns), ...); });
    const auto run = [&](const auto&...) {
#pragma unroll
      for (std::size_t i = 0; i < kVectorFloats; ++i) {
        if constexpr (kTakesOneIndex<Kernel>) {
          kernel(i);
        } else {
          kernel(0, i);
        }
      }
    };
    kernel.arrays([&](auto*&... each) { run(InRegisters(each, first)...); });
  });
}

/// Told a kernel's arrays, it says whether they all start on a vector.
struct AlignmentCheck {
  bool& aligned;

  template <class... Floats>
  __host__ __device__ void operator()(Floats*... each) const {
    aligned = (... | reinterpret_cast<std::uintptr_t>(each)) % (kVectorFloats * sizeof(float)) == 0;
  }
};

/// The launch of kernel(i), kernel(row, column) or kernel.run(row, warp), over a grid that is not
/// empty.
template <class Kernel>
Operation operation_of(Kernel kernel, std::size_t rows, std::size_t columns = 1) {
  const auto over = [&](const void* entry, std::size_t threads) {
    constexpr std::size_t kMostBlocks = 1 << 16;
    const std::size_t blocks = std::min(ceil_div(threads, kThreadsPerBlock), kMostBlocks);
    return Operation::kernel(entry, blocks, Grid<Kernel>{kernel, threads, columns});
  };
  if constexpr (RowKernel<Kernel, Warp>) {
    return over(DROVER_CUDA_ENTRY(run_warps<Kernel>), rows * Warp::kLanes);
  } else {
    if constexpr (requires(AlignmentCheck check) { kernel.arrays(check); }) {
      bool aligned = false;
      kernel.arrays(AlignmentCheck{aligned});
      if (aligned && (kTakesOneIndex<Kernel> ? rows : columns) % kVectorFloats == 0)
        return over(DROVER_CUDA_ENTRY(run_vectors<Kernel>), rows * columns / kVectorFloats);
    }
    return over(DROVER_CUDA_ENTRY(run_elements<Kernel>), rows * columns);
  }
}

template <class Kernel>
void launch(Context& context, const Kernel& kernel, std::size_t rows, std::size_t columns = 1) {
  if (rows * columns > 0) context.add(operation_of(kernel, rows, columns));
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
