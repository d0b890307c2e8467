#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "drover/core/operands.h"
#include "drover/core/portable.h"

// The device's own kernels. In each, one thread makes one output from a gather, in a fixed order.
// There are no atomics, so results repeat bit for bit, and no barriers.
namespace drover::cuda {

/// matrix[row, :] = values
struct RepeatRow {
  const float* values;
  float* matrix;
  std::size_t width;

  DROVER_HOST_DEVICE void operator()(std::size_t row, std::size_t j) const {
    matrix[row * width + j] = values[j];
  }
};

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

/// sums[part] = the sum of the squares at part, part + parts, ...
struct SumSquares {
  const float* values;
  double* sums;
  std::size_t count, parts;

  DROVER_HOST_DEVICE void operator()(std::size_t part) const {
    double sum = 0;
    for (std::size_t i = part; i < count; i += parts) sum += double{values[i]} * values[i];
    sums[part] = sum;
  }
};

/// Likewise for partial sums, which it may add to what is there.
struct SumPartials {
  const double* values;
  double* sums;
  std::size_t count, parts;
  bool add;

  DROVER_HOST_DEVICE void operator()(std::size_t part) const {
    double sum = add ? sums[part] : 0;
    for (std::size_t i = part; i < count; i += parts) sum += values[i];
    sums[part] = sum;
  }
};

struct SparseRows {
  const std::uint64_t* starts;
  const std::uint32_t* columns;
  const float* values;
  const std::uint32_t* rows;
  std::size_t count;
};

/// product = a b + bias: gathers the rows of `b` that a row of `a` names.
struct SparseGather {
  SparseRows a;
  const float* b;
  const float* bias;
  float* product;
  std::size_t width;

  DROVER_HOST_DEVICE void operator()(std::size_t i, std::size_t j) const {
    float sum = bias == nullptr ? 0 : bias[j];
    const std::uint64_t end = a.starts[a.rows[i] + std::size_t{1}];
    for (std::uint64_t e = a.starts[a.rows[i]]; e < end; ++e) {
      sum += a.values[e] * b[a.columns[e] * width + j];
    }
    product[i * width + j] = sum;
  }
};

/// product += transpose(a) b. A thread reads all of `a`, and scatters to the rows that it owns.
struct SparseScatter {
  SparseRows a;
  const float* b;
  float* product;
  std::size_t width;
  std::uint32_t owner_mask;

  DROVER_HOST_DEVICE void operator()(std::size_t owner, std::size_t j) const {
    for (std::size_t i = 0; i < a.count; ++i) {
      const float factor = b[i * width + j];
      const std::uint64_t end = a.starts[a.rows[i] + std::size_t{1}];
      for (std::uint64_t e = a.starts[a.rows[i]]; e < end; ++e) {
        const std::uint32_t column = a.columns[e];
        if ((column & owner_mask) == owner) product[column * width + j] += a.values[e] * factor;
      }
    }
  }
};

/// A Sliding in 32 bits, in which a GPU divides many times faster. Positions and pixels are
/// numbered across the batch.
struct Window {
  int height, width, channels, kernel, stride, padding, out_height, out_width;

  explicit Window(const Sliding& s)
      : height(static_cast<int>(s.height)),
        width(static_cast<int>(s.width)),
        channels(static_cast<int>(s.channels)),
        kernel(static_cast<int>(s.kernel)),
        stride(static_cast<int>(s.stride)),
        padding(static_cast<int>(s.padding)),
        out_height(static_cast<int>(s.out_height())),
        out_width(static_cast<int>(s.out_width())) {}

  /// The pixel under a cell of the kernel, or -1 on the padding.
  DROVER_HOST_DEVICE int pixel_at(int position, int cell) const {
    const int y = position / out_width % out_height * stride + cell / kernel - padding;
    const int x = position % out_width * stride + cell % kernel - padding;
    if (y < 0 || y >= height || x < 0 || x >= width) return -1;
    return (position / out_width / out_height * height + y) * width + x;
  }

  /// Calls visit(position, cell) for each placing of the kernel that covers a pixel.
  template <class Visit>
  DROVER_HOST_DEVICE void for_each_cover(int pixel, Visit visit) const {
    const int y = pixel / width % height + padding;
    const int x = pixel % width + padding;
    const int first_row = pixel / width / height * out_height;
    for (int dy = y % stride; dy < kernel && dy <= y; dy += stride) {
      for (int dx = x % stride; dx < kernel && dx <= x; dx += stride) {
        const int row = (y - dy) / stride;
        const int column = (x - dx) / stride;
        if (row < out_height && column < out_width) {
          visit((first_row + row) * out_width + column, dy * kernel + dx);
        }
      }
    }
  }

  DROVER_HOST_DEVICE std::size_t index(int pixel, std::size_t channel) const {
    return static_cast<std::size_t>(pixel) * channels + channel;
  }
};

/// patches[position, cell and channel]
struct Unfold {
  Window w;
  const float* images;
  float* patches;

  DROVER_HOST_DEVICE void operator()(std::size_t position, std::size_t j) const {
    const int within = static_cast<int>(j);
    const int pixel = w.pixel_at(static_cast<int>(position), within / w.channels);
    patches[position * w.kernel * w.kernel * w.channels + j] =
        pixel < 0 ? 0.0F : images[w.index(pixel, within % w.channels)];
  }
};

/// The gradient of Unfold, on [pixel, channel].
struct Fold {
  Window w;
  const float* patches;
  float* images;

  DROVER_HOST_DEVICE void operator()(std::size_t pixel, std::size_t c) const {
    float sum = 0;
    w.for_each_cover(static_cast<int>(pixel), [&](int position, int cell) {
      sum +=
          patches[(static_cast<std::size_t>(position) * w.kernel * w.kernel + cell) * w.channels +
                  c];
    });
    images[pixel * w.channels + c] = sum;
  }
};

/// On [position, channel].
struct MaxPool {
  Window w;
  const float* input;
  float* output;

  DROVER_HOST_DEVICE void operator()(std::size_t position, std::size_t c) const {
    float best = 0;
    bool first = true;
    for (int cell = 0; cell < w.kernel * w.kernel; ++cell) {
      const int pixel = w.pixel_at(static_cast<int>(position), cell);
      if (pixel < 0) continue;
      const float x = input[w.index(pixel, c)];
      if (first || x > best || std::isnan(x)) best = x;
      first = false;
    }
    output[position * w.channels + c] = best;
  }
};

/// On [pixel, channel].
struct MaxPoolBackward {
  Window w;
  const float* input;
  const float* output;
  const float* output_grad;
  float* input_grad;

  DROVER_HOST_DEVICE void operator()(std::size_t pixel, std::size_t c) const {
    const float x = input[pixel * w.channels + c];
    float sum = 0;
    w.for_each_cover(static_cast<int>(pixel), [&](int position, int cell) {
      if (output[w.index(position, c)] != x) return;
      for (int earlier = 0; earlier < cell; ++earlier) {
        const int rival = w.pixel_at(position, earlier);
        if (rival >= 0 && input[w.index(rival, c)] == x) return;
      }
      sum += output_grad[w.index(position, c)];
    });
    input_grad[pixel * w.channels + c] = sum;
  }
};

}  // namespace drover::cuda
