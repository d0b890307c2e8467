#pragma once

#include <fmt/format.h>

#include <optional>

#include "drover/core/operands.h"
#include "drover/core/spec.h"
#include "drover/workers/data/shape.h"

namespace drover::layers {

inline constexpr std::int64_t kLargestWindow = 4096;

/// Reads KERNEL[:STRIDE[:PAD]]. Without a `default_stride`, windows do not overlap.
inline Sliding read_window(Spec& spec, const Shape& image,
                           std::optional<std::int64_t> default_stride) {
  const std::int64_t kernel = spec.integer("kernel", 1, kLargestWindow);
  Sliding window{image.height, image.width, image.channels, static_cast<std::size_t>(kernel)};
  window.stride = spec.integer("stride", 1, kLargestWindow, default_stride.value_or(kernel));
  window.padding = spec.integer("pad", 0, kLargestWindow, 0);
  if (window.kernel > std::min(image.height, image.width) + 2 * window.padding) {
    spec.refuse(fmt::format("the kernel is larger than its {}x{} input; add padding, or pool less",
                            image.height, image.width));
  }
  return window;
}

inline Sliding read_pooling_window(Spec& spec, const Shape& image) {
  const Sliding window = read_window(spec, image, std::nullopt);
  if (2 * window.padding > window.kernel) spec.refuse("pad may be at most half the kernel");
  return window;
}

/// A window of an odd size, padded so that its centre starts on the first pixel.
inline Sliding keeping_centres(const Shape& image, std::size_t kernel, std::size_t stride) {
  return {image.height, image.width, image.channels, kernel, stride, kernel / 2};
}

inline Shape output_of(const Sliding& window, std::size_t channels) {
  return {channels, window.out_height(), window.out_width(), true};
}

}  // namespace drover::layers
