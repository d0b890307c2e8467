#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "drover/workers/data/shape.h"

namespace drover {

/// One tensor of a model, and where its values lie in the model's flat vector. They lie in the
/// order that computes fastest; files hold them in PyTorch's.
struct Parameter {
  struct Axis {
    std::size_t extent;
    std::size_t stride;
  };

  /// Each starts on a cache line, at a multiple of this many floats.
  static constexpr std::size_t kAlignment = 16;

  std::string name;                ///< "weight" in a layer, "2.weight" in a model.
  std::vector<std::size_t> shape;  ///< PyTorch's.
  std::vector<Axis> axes;          ///< Walks the values in PyTorch's order, slowest axis first.
  std::size_t fan_in = 0;          ///< If it has one, its values start at random;
  float start = 0;                 ///< if not, at this.
  std::size_t offset = 0;

  static Parameter bias(std::size_t size) { return {"bias", {size}, {{size, 1}}}; }
  /// A vector with a value for each of a sample's. PyTorch flattens an image channel by channel;
  /// here it lies pixel by pixel.
  static Parameter like(std::string name, const Shape& shape, float start) {
    const std::size_t pixels = shape.height * shape.width;
    return {
        std::move(name), {shape.size()}, {{shape.channels, 1}, {pixels, shape.channels}}, 0, start};
  }

  std::size_t size() const;
  std::vector<float> to_torch(std::span<const float> flat) const;
  void from_torch(std::span<const float> values, std::span<float> flat) const;
};

}  // namespace drover
