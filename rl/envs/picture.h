#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace drover::rl {

/// For people to watch.
struct Picture {
  std::size_t height = 0;
  std::size_t width = 0;
  std::size_t channels = 1;  ///< Grey, or 3 for red, green and blue.
  std::vector<std::uint8_t> pixels;
};

/// Draws on grey pixels, in units of their width. An edge pixel is as bright as it is covered, so a
/// small frame still shows where things are to within a part of a pixel.
class Canvas {
 public:
  Canvas(std::span<std::uint8_t> pixels, std::size_t width) : pixels_(pixels), width_(width) {
    std::ranges::fill(pixels, 0);
  }

  /// A box around (x, y), from the top left.
  void fill(double x, double y, double width, double height, std::uint8_t grey) {
    const Span across = span_of(x, width, width_);
    const Span down = span_of(y, height, pixels_.size() / width_);
    for (auto row = static_cast<std::size_t>(down.from); static_cast<double>(row) < down.to;
         ++row) {
      for (auto column = static_cast<std::size_t>(across.from);
           static_cast<double>(column) < across.to; ++column) {
        std::uint8_t& pixel = pixels_[row * width_ + column];
        pixel = std::max(pixel, static_cast<std::uint8_t>(
                                    std::lround(grey * down.cover(row) * across.cover(column))));
      }
    }
  }

 private:
  struct Span {
    double from, to;
    double cover(std::size_t pixel) const {
      return std::min(to, static_cast<double>(pixel + 1)) -
             std::max(from, static_cast<double>(pixel));
    }
  };

  Span span_of(double centre, double size, std::size_t extent) const {
    const auto in_pixels = [&](double edge) {
      return std::clamp(edge * static_cast<double>(width_), 0.0, static_cast<double>(extent));
    };
    return {in_pixels(centre - size / 2), in_pixels(centre + size / 2)};
  }

  std::span<std::uint8_t> pixels_;
  std::size_t width_;
};

}  // namespace drover::rl
