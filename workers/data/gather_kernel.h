#pragma once

#include <cstddef>
#include <cstdint>

#include "drover/core/portable.h"

namespace drover {

/// batch[i, :] = scale * data[rows[i], :]
template <class Value>
struct GatherKernel {
  const Value* data;
  const std::uint32_t* rows;
  float* batch;
  std::size_t width;
  float scale;

  DROVER_HOST_DEVICE void operator()(std::size_t i, std::size_t j) const {
    batch[i * width + j] = scale * static_cast<float>(data[rows[i] * width + j]);
  }
};

/// batch[i, j] = (batch[i, j] - mean[j]) * inverse_scale[j]
struct StandardiseKernel {
  float* batch;
  const float* mean;
  const float* inverse_scale;
  std::size_t width;

  DROVER_HOST_DEVICE void operator()(std::size_t i, std::size_t j) const {
    batch[i * width + j] = (batch[i * width + j] - mean[j]) * inverse_scale[j];
  }
};

}  // namespace drover
