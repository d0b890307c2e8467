#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "drover/workers/data/shape.h"

namespace drover {

struct Image {
  Shape shape;  ///< With one channel, or three. Any transparency is dropped.
  std::vector<std::uint8_t> pixels;
  bool had_16_bits = false;
};

/// A PNG, a JPEG, or a binary PGM or PPM, whatever its name.
Image read_image(const std::string& path);

/// Converts it to that many channels, and stretches it to that size.
void append_as(const Shape& shape, const Image& image, std::vector<std::uint8_t>& pixels);

}  // namespace drover
