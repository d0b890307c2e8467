#pragma once

#include <cstddef>
#include <cstdint>

#include "drover/core/portable.h"
#include "drover/core/random.h"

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

/// batch[i, :] = the sparse row rows[i], where the batch is zeros.
struct DensifyKernel {
  const std::uint64_t* starts;
  const std::uint32_t* columns;
  const float* values;
  const std::uint32_t* rows;
  float* batch;
  std::size_t width;

  DROVER_HOST_DEVICE void operator()(std::size_t i) const {
    for (std::uint64_t entry = starts[rows[i]]; entry < starts[rows[i] + 1]; ++entry)
      batch[i * width + columns[entry]] = values[entry];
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

/// Moves each image by up to `padding` pixels either way, and may mirror it left to right. What has
/// no source becomes zero. It runs on [image and y and channel, x].
struct AugmentKernel {
  const float* from;
  float* to;
  std::uint64_t key;
  int height, width, channels, padding;
  bool flips;

  DROVER_HOST_DEVICE void operator()(std::size_t line, std::size_t column) const {
    const std::size_t row = line / channels;
    const std::size_t image = row / height;
    const auto shift = [&](std::uint64_t axis) {
      return static_cast<int>(random_bits(key, 3 * image + axis) % (2 * padding + 1)) - padding;
    };
    const bool mirrored = flips && random_bits(key, 3 * image + 2) % 2 == 1;
    const int y = static_cast<int>(row % height) + shift(0);
    const int x = static_cast<int>(mirrored ? width - 1 - column : column) + shift(1);
    const bool inside = y >= 0 && y < height && x >= 0 && x < width;
    const std::size_t c = line % channels;
    to[(row * width + column) * channels + c] =
        inside ? from[((image * height + y) * width + x) * channels + c] : 0.0F;
  }
};

}  // namespace drover
