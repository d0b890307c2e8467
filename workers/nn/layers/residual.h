#pragma once

#include <fmt/format.h>

#include <array>

#include "drover/core/device_array.h"
#include "drover/workers/nn/layer_kernels.h"
#include "drover/workers/nn/layers/block.h"
#include "drover/workers/nn/layers/conv.h"

namespace drover::layers {

/// residual.  x + conv(relu(conv(relu(x)))), with 3x3 kernels that keep the shape (He et al.,
/// 2016).
class Residual final : public Block {
 public:
  static constexpr auto kTakes = LayerType::Takes::images;

  Residual(Spec&, const LayerInput& input)
      : Block(input.shape),
        conv_(input.shape.channels, keeping_centres(input.shape, 3, 1), input.bias),
        placings_{add("1", conv_), add("3", conv_)} {}

  std::string torch() const override {
    return fmt::format("Residual(nn.ReLU(), {0}, nn.ReLU(), {0})", conv_.torch());
  }
  double scratch_size() const override { return conv_.scratch_size(); }
  double kept_size() const override {
    return (kConvs + 1) * static_cast<double>(output_shape().size());
  }

  void prepare(Device& device, std::size_t max_rows) override {
    conv_.prepare(device, max_rows);
    for (DeviceArray<float>& input : inputs_) input = {device, max_rows * output_shape().size()};
    spare_ = {device, max_rows * output_shape().size()};
  }

  void forward(const Pass& pass) override {
    const std::size_t size = pass.input.size();
    pass.device.for_each(
        size, ActivateKernel<ReluFunction>{pass.input.address(), inputs_[0].span().address()});
    Pass first = pass_through(0, pass);
    first.output = inputs_[1].span().first(size);
    first.relu = true;
    conv_.forward(first);
    conv_.forward(pass_through(1, pass));
    pass.device.for_each(size, ShortcutKernel{pass.input.address(), pass.output.address()});
  }

  void backward(const Pass& pass, const Gradients& grad) override {
    const Floats spare = spare_.span().first(pass.input.size());
    const Floats hidden = inputs_[1].span().first(spare.size());  // Its gradient takes its place.
    const auto through = [&](std::size_t index, ConstFloats dy, Floats dx) {
      conv_.backward(pass_through(index, pass),
                     grad_of(placings_.at(index), grad, dy, spare.first(dx.size())));
      pass.device.for_each(dx.size(), ChainKernel<ReluFunction>{inputs_.at(index).span().address(),
                                                                spare.address(), dx.address()});
    };
    through(1, grad.output, hidden);
    through(0, hidden, grad.input);
    pass.device.for_each(grad.input.size(),
                         ShortcutKernel{grad.output.address(), grad.input.address()});
  }

 private:
  static constexpr std::size_t kConvs = 2;

  Pass pass_through(std::size_t index, const Pass& block) const {
    return pass_of(placings_.at(index), block, inputs_.at(index).span().first(block.input.size()),
                   block.output);
  }

  Conv conv_;  // It keeps nothing between calls, so one does for both.
  std::array<Placing, kConvs> placings_;
  std::array<DeviceArray<float>, kConvs> inputs_;
  DeviceArray<float> spare_;
};

}  // namespace drover::layers
