#pragma once

#include <fmt/format.h>

#include "drover/workers/nn/layer.h"
#include "drover/workers/nn/layer_kernels.h"
#include "drover/workers/nn/layers/sliding.h"

namespace drover::layers {

/// avgpool:KERNEL[:STRIDE[:PAD]].  The output's size rounds down, and padding counts as zeros.
class AveragePool : public Layer {
 public:
  static constexpr auto kTakes = LayerType::Takes::images;

  AveragePool(Spec& spec, const LayerInput& input)
      : AveragePool(read_pooling_window(spec, input.shape)) {}

  std::string torch() const override {
    return fmt::format("nn.AvgPool2d({}, stride={}, padding={})", down_.kernel, down_.stride,
                       down_.padding);
  }

  void forward(const Pass& pass) override { pool<false>(pass.device, pass.input, pass.output); }
  void backward(const Pass& pass, const Gradients& grad) override {
    pool<true>(pass.device, grad.output, grad.input);
  }

 protected:
  AveragePool(std::size_t channels, PoolAxis down, PoolAxis across)
      : Layer({channels, static_cast<std::size_t>(down.outputs),
               static_cast<std::size_t>(across.outputs), true}),
        down_(down),
        across_(across) {}

  static PoolAxis axis(std::size_t inputs, std::size_t kernel, std::size_t stride = 1,
                       std::size_t padding = 0) {
    const auto n = [](std::size_t size) { return static_cast<int>(size); };
    return {n(inputs), n((inputs + 2 * padding - kernel) / stride + 1), n(kernel), n(stride),
            n(padding)};
  }

 private:
  explicit AveragePool(const Sliding& w)
      : AveragePool(w.channels, axis(w.height, w.kernel, w.stride, w.padding),
                    axis(w.width, w.kernel, w.stride, w.padding)) {}

  template <bool Backward>
  void pool(Device& device, ConstFloats from, Floats to) const {
    const std::size_t channels = output_shape().channels;
    device.for_each(
        to.size() / channels, channels,
        AveragePoolKernel<Backward>{from.address(), to.address(), down_, across_, channels});
  }

  PoolAxis down_, across_;
};

/// globalpool.  The mean of each channel over the whole image.
class GlobalPool final : public AveragePool {
 public:
  GlobalPool(Spec&, const LayerInput& input)
      : AveragePool(input.shape.channels, axis(input.shape.height, input.shape.height),
                    axis(input.shape.width, input.shape.width)) {}

  std::string torch() const override { return "nn.AdaptiveAvgPool2d(1)"; }
};

}  // namespace drover::layers
