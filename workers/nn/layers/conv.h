#pragma once

#include <fmt/format.h>

#include "drover/workers/nn/layer.h"
#include "drover/workers/nn/layers/sliding.h"

namespace drover::layers {

/// conv:FILTERS:KERNEL[:STRIDE[:PAD[:BIAS]]].  Cross-correlation over zero padding.
class Conv final : public Layer {
 public:
  static constexpr auto kTakes = LayerType::Takes::images;

  Conv(Spec& spec, const LayerInput& input)
      : Conv(spec.integer("filters", 1, 1 << 16), spec, input) {}
  Conv(std::size_t filters, const Sliding& window, bool bias)
      : Layer(output_of(window, filters)), window_(window), filters_(filters), bias_(bias) {}

  std::vector<Parameter> parameters() const override {
    const std::size_t k = window_.kernel;
    const std::size_t c = window_.channels;
    std::vector<Parameter> all{{"weight",
                                {filters_, c, k, k},
                                {{filters_, 1}, {c, filters_}, {k * k, c * filters_}},
                                window_.patch_size()}};
    if (bias_) all.push_back(Parameter::bias(filters_));
    return all;
  }

  std::string torch() const override {
    return fmt::format("nn.Conv2d({}, {}, {}, stride={}, padding={}{})", window_.channels, filters_,
                       window_.kernel, window_.stride, window_.padding,
                       bias_ ? "" : ", bias=False");
  }

  bool can_fuse_relu() const override { return true; }
  double scratch_size() const override {
    // Patches and their gradient, copies of the weights, and lists of the output's nonzeros.
    const auto positions = static_cast<double>(std::max<std::size_t>(window_.positions(), 256));
    const auto filters = static_cast<double>(filters_);
    return (2 * positions + 12 * filters) * static_cast<double>(window_.patch_size()) +
           4 * positions * filters;
  }

  void prepare(Device& device, std::size_t max_rows) override {
    convolution_ = device.convolution(window_, filters_, max_rows);
  }

  void forward(const Pass& pass) override {
    convolution_->forward(pass.input, pass.weights, {pass.bias, pass.relu}, pass.output);
  }

  void backward(const Pass& pass, const Gradients& grad) override {
    convolution_->backward(pass.input, pass.weights, grad.output, grad.weights, grad.input);
    if (bias_) pass.device.sum_rows(grad.output, grad.bias);
  }

 private:
  Conv(std::size_t filters, Spec& spec, const LayerInput& input)
      : Conv(filters, read_window(spec, input.shape, 1), input.bias) {
    bias_ = spec.integer("bias", 0, 1, 1) == 1 && bias_;
  }

  Sliding window_;
  std::size_t filters_;
  bool bias_;
  std::unique_ptr<Convolution> convolution_;
};

}  // namespace drover::layers
