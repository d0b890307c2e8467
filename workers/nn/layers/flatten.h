#pragma once

#include "drover/workers/nn/layer.h"

namespace drover::layers {

/// flatten.  Moves nothing: the dense layer that follows orders its weights to match.
class Flatten final : public Layer {
 public:
  static constexpr auto kTakes = LayerType::Takes::anything;

  Flatten(Spec&, const LayerInput& input)
      : Layer({input.shape.channels, input.shape.height, input.shape.width, false}) {}

  std::string torch() const override { return "nn.Flatten()"; }
  bool is_view() const override { return true; }
  void forward(const Pass&) override {}
  void backward(const Pass&, const Gradients&) override {}
};

}  // namespace drover::layers
