#pragma once

#include "drover/workers/nn/layer.h"
#include "drover/workers/nn/layer_kernels.h"

namespace drover::layers {

/// An element-wise function.
template <class Function>
class Activation final : public Layer {
 public:
  static constexpr auto kTakes = LayerType::Takes::anything;

  Activation(Spec&, const LayerInput& input) : Layer(input.shape) {}

  std::string torch() const override { return Function::kTorch; }

  void forward(const Pass& pass) override {
    pass.device.for_each(pass.input.size(),
                         ActivateKernel<Function>{pass.input.address(), pass.output.address()});
  }

  void backward(const Pass& pass, const Gradients& grad) override {
    const ConstFloats at = Function::kChainsFromInput ? pass.input : ConstFloats(pass.output);
    pass.device.for_each(
        grad.input.size(),
        ChainKernel<Function>{at.address(), grad.output.address(), grad.input.address()});
  }
};

using Relu = Activation<ReluFunction>;
using Tanh = Activation<TanhFunction>;
using Sigmoid = Activation<SigmoidFunction>;
using Silu = Activation<SiluFunction>;
using Gelu = Activation<GeluFunction>;

}  // namespace drover::layers
