#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "drover/workers/data/shape.h"

namespace drover::rl {

/// Turns screens into grey squares, in which each pixel is the mean of the area that it covers.
class Shrinker {
 public:
  /// A screen has one channel, or red, green and blue.
  Shrinker(const Shape& screen, std::size_t side);

  void shrink(std::span<const std::uint8_t> screen, std::span<std::uint8_t> frame);

 private:
  struct Tap {
    std::size_t from, to;
    float weight;
  };
  static std::vector<Tap> taps(std::size_t from, std::size_t to);

  Shape screen_;
  std::size_t side_;
  std::vector<Tap> down_, across_;
  std::vector<float> rows_;     // [side, the screen's width and channel]
  std::vector<float> columns_;  // [the screen's width, side], in grey.
  std::vector<float> sums_;     // [x, y]
};

}  // namespace drover::rl
