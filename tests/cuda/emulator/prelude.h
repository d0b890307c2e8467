// What nvcc builds in. It is included ahead of each .cu file that the host compiler reads.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

#include "cuda/emulator/launch.h"
#include "cuda/emulator/threads.h"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the names are NVIDIA's.
#undef __global__
#undef __launch_bounds__
#define __global__
#define __launch_bounds__(...)

#define DROVER_CUDA_ENTRY(function) ::drover::emulator::entry_of<function>(function)

using drover::emulator::blockDim;   // NOLINT(misc-unused-using-decls)
using drover::emulator::blockIdx;   // NOLINT(misc-unused-using-decls)
using drover::emulator::gridDim;    // NOLINT(misc-unused-using-decls)
using drover::emulator::threadIdx;  // NOLINT(misc-unused-using-decls)

inline float __uint_as_float(unsigned bits) {
  return std::bit_cast<float>(bits);
}
inline unsigned __float_as_uint(float value) {
  return std::bit_cast<unsigned>(value);
}

// Only one thread runs at a time.
template <class T>
T atomicAdd(T* address, T value) {
  return std::exchange(*address, *address + value);
}
template <class T>
T atomicMax(T* address, T value) {
  return std::exchange(*address, T{std::max(*address, value)});
}

namespace cooperative_groups {

using std::plus;  // NOLINT(misc-unused-using-decls)

template <class T>
struct greater {
  T operator()(T a, T b) const { return a < b ? b : a; }
};

struct thread_block {};
inline thread_block this_thread_block() {
  return {};
}

struct whole_warp {};
template <unsigned Size>
whole_warp tiled_partition(thread_block) {
  static_assert(Size == drover::emulator::kWarpSize);
  return {};
}

template <class T, class Combine>
T reduce(whole_warp, T mine, Combine) {
  return static_cast<T>(drover::emulator::reduce_warp(mine, [](double a, double b) -> double {
    return Combine()(static_cast<T>(a), static_cast<T>(b));
  }));
}

}  // namespace cooperative_groups
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
