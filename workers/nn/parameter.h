#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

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
  std::size_t fan_in = 0;
  std::size_t offset = 0;

  static Parameter bias(std::size_t size) { return {"bias", {size}, {{size, 1}}}; }

  std::size_t size() const;
  std::vector<float> to_torch(std::span<const float> flat) const;
  void from_torch(std::span<const float> values, std::span<float> flat) const;
};

}  // namespace drover
