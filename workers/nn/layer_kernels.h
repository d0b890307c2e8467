#pragma once

#include <cstddef>
#include <cstdint>

#include "drover/core/portable.h"
#include "drover/core/random.h"
#include "drover/workers/nn/activation_kernels.h"
#include "drover/workers/nn/norm_kernels.h"

// The layers' element-wise arithmetic, apart from the rest of them, which nvcc need not see.
namespace drover::layers {

/// Copies or adds the first columns of one matrix to those of another. It runs on [row, column].
struct CopyColumns {
  const float* from;
  std::size_t from_width;
  float* to;
  std::size_t to_width;
  bool adds = false;

  DROVER_HOST_DEVICE void operator()(std::size_t row, std::size_t j) const {
    float& target = to[row * to_width + j];
    target = from[row * from_width + j] + (adds ? target : 0);
  }
};

struct ShortcutKernel {
  const float* x;
  float* y;
  DROVER_HOST_DEVICE void operator()(std::size_t i) const { y[i] += x[i]; }
  DROVER_HOST_DEVICE void arrays(auto visit) { visit(x, y); }
};

/// The gradient that a shortcut carries back from y = relu(shortcut + ...).
struct ShortcutChainKernel {
  const float* y;
  const float* dy;
  float* dx;
  DROVER_HOST_DEVICE void operator()(std::size_t i) const {
    dx[i] += ReluFunction::chain(y[i], dy[i]);
  }
  DROVER_HOST_DEVICE void arrays(auto visit) { visit(y, dy, dx); }
};

/// The mask is a function of the key, so the backward pass redraws it instead of storing it.
struct DropoutKernel {
  const float* from;
  float* to;
  std::uint64_t key;
  float rate;

  DROVER_HOST_DEVICE void operator()(std::size_t i) const {
    to[i] = unit_float(random_bits(key, i)) < rate ? 0.0F : from[i] * (1 / (1 - rate));
  }
};

/// Copies images into others of another size, moved down and right by an offset that may be
/// negative. What has no source becomes zero. It runs on [image and y, x and channel] of `to`.
struct ReframeKernel {
  const float* from;
  float* to;
  std::int64_t from_height, from_row, to_height, to_row;  // Rows are counted in floats.
  std::int64_t down, right;

  DROVER_HOST_DEVICE void operator()(std::size_t row, std::size_t column) const {
    const std::int64_t image = static_cast<std::int64_t>(row) / to_height;
    const std::int64_t y = static_cast<std::int64_t>(row) % to_height - down;
    const std::int64_t x = static_cast<std::int64_t>(column) - right;
    const bool inside = y >= 0 && y < from_height && x >= 0 && x < from_row;
    to[row * to_row + column] = inside ? from[(image * from_height + y) * from_row + x] : 0.0F;
  }
};

/// Where an average's window goes along one axis of an image.
struct PoolAxis {
  int inputs, outputs, kernel, stride, padding;

  struct Span {
    int begin, end;
  };
  DROVER_HOST_DEVICE Span inputs_of(int output) const {
    const int first = output * stride - padding;
    return {first < 0 ? 0 : first, first + kernel < inputs ? first + kernel : inputs};
  }
  DROVER_HOST_DEVICE Span outputs_of(int input) const {
    const int beyond = input + padding - kernel;
    const int end = (input + padding) / stride + 1;
    return {beyond < 0 ? 0 : beyond / stride + 1, end < outputs ? end : outputs};
  }
};

/// Each output is the mean of its window. `Backward`, each input gets its share of the outputs
/// whose windows cover it. It runs on [pixel, channel] of `to`.
template <bool Backward>
struct AveragePoolKernel {
  const float* from;
  float* to;
  PoolAxis down, across;
  std::size_t channels;

  DROVER_HOST_DEVICE void operator()(std::size_t pixel, std::size_t c) const {
    const std::size_t height = Backward ? down.inputs : down.outputs;
    const std::size_t width = Backward ? across.inputs : across.outputs;
    const auto y = static_cast<int>(pixel / width % height);
    const auto x = static_cast<int>(pixel % width);
    const PoolAxis::Span rows = Backward ? down.outputs_of(y) : down.inputs_of(y);
    const PoolAxis::Span columns = Backward ? across.outputs_of(x) : across.inputs_of(x);
    const std::size_t top = pixel / width / height * (Backward ? down.outputs : down.inputs);
    const std::size_t pitch = Backward ? across.outputs : across.inputs;
    float sum = 0;
    for (int row = rows.begin; row < rows.end; ++row) {
      for (int column = columns.begin; column < columns.end; ++column)
        sum += from[((top + row) * pitch + column) * channels + c];
    }
    to[pixel * channels + c] = sum / static_cast<float>(down.kernel * across.kernel);
  }
};

}  // namespace drover::layers
