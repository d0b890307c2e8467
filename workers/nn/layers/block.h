#pragma once

#include "drover/workers/nn/layout.h"

namespace drover::layers {

/// A layer that is made of others.
class Block : public Layer {
 public:
  std::vector<Parameter> parameters() const override { return layout_.parameters.tensors; }
  std::vector<Parameter> buffers() const override { return layout_.buffers.tensors; }

 protected:
  using Layer::Layer;

  Placing add(std::string_view name, const Layer& part) { return layout_.add(name, part); }

  /// A part's view of the block's arrays.
  static Pass pass_of(const Placing& part, Pass block, ConstFloats input, Floats output) {
    block.input = input;
    block.output = output;
    block.bias = part.bias.of(block.weights);
    block.weights = part.weights.of(block.weights);
    block.buffers = part.buffers.of(block.buffers);
    return block;
  }
  static Gradients grad_of(const Placing& part, const Gradients& block, ConstFloats output,
                           Floats input) {
    return {output, input, part.weights.of(block.weights), part.bias.of(block.weights)};
  }

 private:
  TensorLayout layout_;
};

}  // namespace drover::layers
