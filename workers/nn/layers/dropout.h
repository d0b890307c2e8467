#pragma once

#include <fmt/format.h>

#include "drover/workers/nn/layer.h"
#include "drover/workers/nn/layer_kernels.h"

namespace drover::layers {

/// dropout[:RATE].  In training, zeroes that share of its input and scales up the rest.
class Dropout final : public Layer {
 public:
  static constexpr auto kTakes = LayerType::Takes::anything;

  Dropout(Spec& spec, const LayerInput& input)
      : Layer(input.shape), rate_(static_cast<float>(spec.real("rate", 0, 0.99, 0.5))) {}

  std::string torch() const override { return fmt::format("nn.Dropout({})", rate_); }

  void forward(const Pass& pass) override { mask(pass, pass.input, pass.output); }
  void backward(const Pass& pass, const Gradients& grad) override {
    mask(pass, grad.output, grad.input);
  }

 private:
  void mask(const Pass& pass, ConstFloats from, Floats to) const {
    pass.device.for_each(to.size(), DropoutKernel{from.address(), to.address(), pass.random_key,
                                                  pass.mode == Mode::training ? rate_ : 0.0F});
  }

  float rate_;
};

}  // namespace drover::layers
