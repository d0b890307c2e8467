#pragma once

#include <cstddef>

#include "drover/core/cuda/warp.cuh"
#include "drover/core/portable.h"

// Sums over the whole grid, in stages. The order is fixed, so results repeat bit for bit.
namespace drover::cuda {

/// sums[part, :] = the sum of rows part, part + parts, ... Neighbouring threads read neighbours.
struct SumRows {
  const float* matrix;
  float* sums;
  std::size_t height, width, parts;

  DROVER_HOST_DEVICE void operator()(std::size_t part, std::size_t j) const {
    float sum = 0;
    for (std::size_t row = part; row < height; row += parts) sum += matrix[row * width + j];
    sums[part * width + j] = sum;
  }
};

/// A warp adds up each column. The warps of a block read the same lines of the cache.
struct SumColumn {
  const float* matrix;
  float* sums;
  std::size_t height, width;

  DROVER_HOST_DEVICE void run(std::size_t j, auto lanes) const {
    const float sum = lanes.sum(height, [&](std::size_t row) { return matrix[row * width + j]; });
    if (lanes.leads()) sums[j] = sum;
  }
};

/// A warp adds up each stretch of floats' squares, or of such sums. It may add to what is there.
template <class Value>
struct SumStretch {
  const Value* values;
  double* sums;
  std::size_t count, stretch;
  bool add;

  DROVER_HOST_DEVICE void run(std::size_t part, auto lanes) const {
    const std::size_t first = part * stretch;
    const double sum =
        lanes.sum(count - first < stretch ? count - first : stretch, [&](std::size_t i) {
          const double value = values[first + i];
          return sizeof(Value) == sizeof(float) ? value * value : value;
        });
    if (lanes.leads()) sums[part] = add ? sums[part] + sum : sum;
  }
};

}  // namespace drover::cuda
