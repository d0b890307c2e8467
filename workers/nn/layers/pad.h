#pragma once

#include <fmt/format.h>

#include "drover/workers/nn/layer.h"
#include "drover/workers/nn/layer_kernels.h"
#include "drover/workers/nn/layers/sliding.h"

namespace drover::layers {

/// pad:BEFORE[:AFTER].  Zeros at the top and left, then at the bottom and right.
class Pad final : public Layer {
 public:
  static constexpr auto kTakes = LayerType::Takes::images;

  Pad(Spec& spec, const LayerInput& input)
      : Pad(spec.integer("before", 0, kLargestWindow), spec, input.shape) {}

  std::string torch() const override {
    return fmt::format("nn.ZeroPad2d(({0}, {1}, {0}, {1}))", before_,
                       output_shape().height - input_.height - before_);
  }

  void forward(const Pass& pass) override {
    reframe(pass, pass.input, input_, pass.output, output_shape(), before_);
  }

  void backward(const Pass& pass, const Gradients& grad) override {
    reframe(pass, grad.output, output_shape(), grad.input, input_, -before_);
  }

 private:
  Pad(std::int64_t before, Spec& spec, const Shape& input)
      : Layer(grown(input, before + spec.integer("after", 0, kLargestWindow, before))),
        input_(input),
        before_(before) {}

  static Shape grown(const Shape& shape, std::size_t by) {
    return {shape.channels, shape.height + by, shape.width + by, true};
  }

  static void reframe(const Pass& pass, ConstFloats from, const Shape& a, Floats to, const Shape& b,
                      std::int64_t offset) {
    const auto n = [](std::size_t size) { return static_cast<std::int64_t>(size); };
    pass.device.for_each(
        pass.rows * b.height, b.width * b.channels,
        ReframeKernel{from.address(), to.address(), n(a.height), n(a.width * a.channels),
                      n(b.height), n(b.width * b.channels), offset, offset * n(a.channels)});
  }

  Shape input_;
  std::int64_t before_;
};

}  // namespace drover::layers
