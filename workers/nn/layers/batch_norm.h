#pragma once

#include <fmt/format.h>

#include <limits>

#include "drover/workers/nn/layers/column_sums.h"

namespace drover::layers {

/// batchnorm.  Standardises each channel of an image, or each value of a vector, over the batch
/// (Ioffe and Szegedy, 2015). To evaluate, it takes the means and variances in its buffers.
class BatchNorm final : public Layer {
 public:
  static constexpr auto kTakes = LayerType::Takes::anything;

  /// With `rectified`, a ReLU follows in the same pass over memory.
  explicit BatchNorm(const Shape& input, bool rectified = false)
      : Layer(input),
        columns_(input.is_image ? Shape{input.channels} : input),
        channels_(columns_.size()),
        floor_(rectified ? 0 : -std::numeric_limits<float>::infinity()) {}
  BatchNorm(Spec&, const LayerInput& input) : BatchNorm(input.shape) {}

  std::vector<Parameter> parameters() const override {
    return {Parameter::like("weight", columns_, 1), Parameter::like("bias", columns_, 0)};
  }
  std::vector<Parameter> buffers() const override {
    return {Parameter::like("running_mean", columns_, 0),
            Parameter::like("running_var", columns_, 1)};
  }
  std::string torch() const override {
    return fmt::format("nn.BatchNorm{}d({})", output_shape().is_image ? 2 : 1, channels_);
  }
  std::size_t fewest_rows() const override { return output_shape().size() == channels_ ? 2 : 1; }

  void prepare(Device& device, std::size_t max_rows) override {
    sums_ = {device, max_rows * output_shape().size() / channels_, channels_};
    mean_ = {device, channels_};
    inverse_deviation_ = {device, channels_};
  }

  void forward(const Pass& pass) override { forward(pass, {}); }

  /// Adds `shortcut` before any ReLU. It may be the output itself.
  void forward(const Pass& pass, ConstFloats shortcut) {
    const std::size_t rows = pass.input.size() / channels_;
    const float* x = pass.input.address();
    float* running_mean = pass.buffers.address();
    float* running_variance = running_mean + round_up(channels_, Parameter::kAlignment);
    if (pass.mode == Mode::evaluation) {
      pass.device.for_each(channels_,
                           batch_norm::RecallKernel{running_mean, running_variance, statistics()});
    } else {
      const float* sums = sums_.of(pass.device, batch_norm::SpreadTerms{x}, rows);
      pass.device.for_each(channels_, batch_norm::MeasureKernel{
                                          x, sums, statistics(),
                                          pass.mode == Mode::measuring ? running_mean : nullptr,
                                          running_variance, channels_, static_cast<float>(rows)});
    }
    pass.device.for_each(
        rows, channels_,
        batch_norm::ForwardKernel{x, statistics(), pass.weights.address(), pass.bias.address(),
                                  shortcut.address(), floor_, pass.output.address(), channels_});
  }

  /// The input's gradient may take the input's place.
  void backward(const Pass& pass, const Gradients& grad) override {
    const std::size_t rows = pass.input.size() / channels_;
    const float* dy = grad.output.address();
    // Without a ReLU anything is above the floor, so the output need not be read.
    const batch_norm::GradientTerms terms{pass.input.address(), statistics(),
                                          floor_ == 0 ? pass.output.address() : dy, dy, floor_};
    const float* sums = sums_.of(pass.device, terms, rows);
    sums_.write_to(pass.device, grad);
    const float share = pass.mode == Mode::evaluation ? 0 : 1 / static_cast<float>(rows);
    pass.device.for_each(grad.input.size() / channels_, channels_,
                         batch_norm::BackwardKernel{terms, sums, pass.weights.address(), share,
                                                    grad.input.address(), channels_});
  }

 private:
  batch_norm::Statistics statistics() const {
    return {mean_.span().address(), inverse_deviation_.span().address()};
  }

  Shape columns_;
  std::size_t channels_;
  float floor_;
  ColumnSums sums_;
  DeviceArray<float> mean_, inverse_deviation_;
};

}  // namespace drover::layers
