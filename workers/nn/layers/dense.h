#pragma once

#include <fmt/format.h>

#include "drover/workers/nn/layer.h"

namespace drover::layers {

/// dense:WIDTH.  y = x W + b,  with W as [input, output], so that a sparse feature's weights are
/// contiguous.
class Dense final : public Layer {
 public:
  static constexpr auto kTakes = LayerType::Takes::vectors;

  Dense(Spec& spec, const LayerInput& input)
      : Layer({static_cast<std::size_t>(spec.integer("width", 1, Shape::kMaxSize))}),
        input_(input),
        in_(input.shape.size()),
        out_(output_shape().size()) {}

  std::vector<Parameter> parameters() const override {
    // PyTorch flattens an image channel by channel; here it lies pixel by pixel.
    const std::size_t channels = input_.shape.channels;
    std::vector<Parameter> all{{"weight",
                                {out_, in_},
                                {{out_, 1}, {channels, out_}, {in_ / channels, channels * out_}},
                                in_}};
    if (input_.bias) all.push_back(Parameter::bias(out_));
    return all;
  }

  std::string torch() const override {
    return fmt::format("nn.Linear({}, {}{})", in_, out_, input_.bias ? "" : ", bias=False");
  }

  bool can_fuse_relu() const override { return true; }

  void forward(const Pass& pass) override {
    const Matrix w{pass.weights, in_, out_};
    if (pass.sparse_input != nullptr) {
      pass.device.multiply(*pass.sparse_input, w, {pass.bias, pass.relu}, pass.output);
    } else {
      pass.device.multiply(Matrix{pass.input, pass.rows, in_}, w, {pass.bias, pass.relu},
                           pass.output);
    }
  }

  void backward(const Pass& pass, const Gradients& grad) override {
    const Matrix x{pass.input, pass.rows, in_};
    const Matrix w{pass.weights, in_, out_};
    const Matrix dy{grad.output, pass.rows, out_};
    if (pass.sparse_input != nullptr) {
      pass.device.multiply_transposed(*pass.sparse_input, dy, grad.weights);
    } else {
      pass.device.multiply(x.transposed(), dy, {}, grad.weights);
    }
    if (!grad.bias.empty()) pass.device.sum_rows(grad.output, grad.bias);
    if (!grad.input.empty()) pass.device.multiply(dy, w.transposed(), {}, grad.input);
  }

 private:
  LayerInput input_;
  std::size_t in_, out_;
};

}  // namespace drover::layers
