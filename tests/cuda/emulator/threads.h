#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <span>

namespace drover::emulator {

// One thread of one kernel runs at a time in the whole process, so these can be plain globals.
inline uint3 threadIdx, blockIdx, blockDim, gridDim;

inline constexpr unsigned kWarpSize = 32;

/// Runs a block's threads in the given order, each to its end or until it needs its warp.
void run_block(std::span<const unsigned> order, const std::function<void()>& thread);

/// For a running thread: combines its value with those of the rest of its warp.
double reduce_warp(double mine, double (*combine)(double, double));

}  // namespace drover::emulator
