#pragma once

#include <cstddef>
#include <string>

namespace drover {

/// One sample's extent. Images are stored channels-last.
struct Shape {
  /// No sample or activation may hold more values than this.
  static constexpr std::size_t kMaxSize = (std::size_t{1} << 31U) - 1;

  std::size_t channels = 0;  ///< Of a plain vector, its length.
  std::size_t height = 1;
  std::size_t width = 1;
  /// A flattened image is not an image, but keeps its extents: they say how its values are ordered.
  bool is_image = false;

  std::size_t size() const { return channels * height * width; }
  bool operator==(const Shape&) const = default;

  /// "784", or "1x28x28" in PyTorch's order.
  std::string text() const {
    if (!is_image) return std::to_string(size());
    return std::to_string(channels) + 'x' + std::to_string(height) + 'x' + std::to_string(width);
  }
};

}  // namespace drover
