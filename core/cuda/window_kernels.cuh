#pragma once

#include <cmath>
#include <cstddef>

#include "drover/core/operands.h"
#include "drover/core/portable.h"

// Unfolding and pooling. Each thread makes one output from a gather, in a fixed order.
namespace drover::cuda {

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
