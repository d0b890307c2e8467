#pragma once

#include <fmt/format.h>

#include "drover/workers/nn/layer.h"
#include "drover/workers/nn/layers/sliding.h"

namespace drover::layers {

/// maxpool:KERNEL[:STRIDE[:PAD]].  The output's size rounds down, and padding never wins.
class MaxPool final : public Layer {
 public:
  static constexpr auto kTakes = LayerType::Takes::images;

  MaxPool(Spec& spec, const LayerInput& input) : MaxPool(read_pooling_window(spec, input.shape)) {}

  std::string torch() const override {
    return fmt::format("nn.MaxPool2d({}, stride={}, padding={})", window_.kernel, window_.stride,
                       window_.padding);
  }

  void forward(const Pass& pass) override {
    pass.device.max_pool(window_, pass.input, pass.output);
  }

  void backward(const Pass& pass, const Gradients& grad) override {
    pass.device.max_pool_backward(window_, pass.input, pass.output, grad.output, grad.input);
  }

 private:
  explicit MaxPool(const Sliding& window)
      : Layer(output_of(window, window.channels)), window_(window) {}

  Sliding window_;
};

}  // namespace drover::layers
