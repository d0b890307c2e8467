#pragma once

#include <algorithm>
#include <cstddef>

#include "drover/core/operands.h"
#include "drover/core/range.h"

namespace drover::cpu {

/// Along one axis, the part of a window that lies on the image rather than on its padding.
struct Overlap {
  Range pixels;         ///< In the image.
  std::size_t skipped;  ///< Window cells before them.
};

inline Overlap overlap(const Sliding& window, std::size_t position, std::size_t extent) {
  const std::size_t start = position * window.stride;  // In the padded image.
  const auto on_image = [&](std::size_t padded) {
    return std::clamp(padded, window.padding, window.padding + extent) - window.padding;
  };
  return {{on_image(start), on_image(start + window.kernel)},
          start < window.padding ? window.padding - start : 0};
}

/// Calls visit(position, rows, columns) for each position of the window on one image, in order.
template <class Visit>
void for_each_position(const Sliding& window, const Visit& visit) {
  const std::size_t out_height = window.out_height();
  const std::size_t out_width = window.out_width();
  for (std::size_t y = 0; y < out_height; ++y) {
    const Overlap rows = overlap(window, y, window.height);
    for (std::size_t x = 0; x < out_width; ++x) {
      visit(y * out_width + x, rows, overlap(window, x, window.width));
    }
  }
}

}  // namespace drover::cpu
