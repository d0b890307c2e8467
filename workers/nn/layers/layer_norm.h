#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "drover/workers/nn/layers/column_sums.h"

namespace drover::layers {

/// layernorm.  Standardises each row by all its own values, with a weight and a bias for each value
/// (Ba et al., 2016).
class LayerNorm final : public Layer {
 public:
  static constexpr auto kTakes = LayerType::Takes::anything;

  LayerNorm(Spec& spec, const LayerInput& input) : Layer(input.shape), width_(input.shape.size()) {
    if (width_ == 1) spec.refuse("its input is one number, of which it would leave nothing");
  }

  std::vector<Parameter> parameters() const override {
    const Shape& shape = output_shape();
    std::vector all{Parameter::like("weight", shape, 1), Parameter::like("bias", shape, 0)};
    for (Parameter& parameter : all) {
      if (shape.is_image) parameter.shape = {shape.channels, shape.height, shape.width};
    }
    return all;
  }
  std::string torch() const override {
    return fmt::format("nn.LayerNorm({})", parameters().front().shape);
  }

  void prepare(Device& device, std::size_t max_rows) override {
    statistics_ = {device, max_rows};
    column_sums_ = {device, max_rows, width_};
  }

  void forward(const Pass& pass) override {
    pass.device.for_each_row(pass.rows, width_,
                             layer_norm::ForwardKernel{rows_of(pass), pass.weights.address(),
                                                       pass.bias.address(), pass.output.address()});
  }

  void backward(const Pass& pass, const Gradients& grad) override {
    const float* dy = grad.output.address();
    column_sums_.of(pass.device, layer_norm::GradientTerms{rows_of(pass), dy}, pass.rows);
    column_sums_.write_to(pass.device, grad);
    if (grad.input.empty()) return;
    pass.device.for_each_row(pass.rows, width_,
                             layer_norm::BackwardKernel{rows_of(pass), pass.weights.address(), dy,
                                                        grad.input.address()});
  }

 private:
  layer_norm::Rows rows_of(const Pass& pass) const {
    return {pass.input.address(), statistics_.span().address(), width_};
  }

  std::size_t width_;
  DeviceArray<layer_norm::RowStatistics> statistics_;
  ColumnSums column_sums_;
};

}  // namespace drover::layers
