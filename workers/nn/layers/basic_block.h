#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "drover/workers/nn/layer_kernels.h"
#include "drover/workers/nn/layers/batch_norm.h"
#include "drover/workers/nn/layers/block.h"
#include "drover/workers/nn/layers/conv.h"

namespace drover::layers {

/// basicblock:FILTERS[:STRIDE].  relu(x + norm(conv(relu(norm(conv(x)))))), with 3x3 kernels (He et
/// al., 2015). If the shape changes, the shortcut has a 1x1 convolution and a norm of its own. The
/// parts have torchvision's names.
class BasicBlock final : public Block {
 public:
  static constexpr auto kTakes = LayerType::Takes::images;

  BasicBlock(Spec& spec, const LayerInput& input)
      : BasicBlock(spec.integer("filters", 1, 1 << 16), spec, input.shape) {}

  std::string torch() const override {
    return fmt::format("BasicBlock({}, {}, {})", window_.channels, output_shape().channels,
                       window_.stride);
  }
  std::size_t fewest_rows() const override { return first_.norm.fewest_rows(); }
  double scratch_size() const override {
    return first_.conv.scratch_size() + second_.conv.scratch_size();
  }
  double kept_size() const override {
    return static_cast<double>((downsample_ ? 4 : 3) * output_shape().size() + widest());
  }

  void prepare(Device& device, std::size_t max_rows) override {
    first_.prepare(device, max_rows);
    second_.prepare(device, max_rows);
    if (downsample_) downsample_->prepare(device, max_rows);
    hidden_ = {device, max_rows * output_shape().size()};
    spare_ = {device, max_rows * widest()};
  }

  void forward(const Pass& pass) override {
    const Floats hidden = hidden_.span().first(pass.output.size());
    first_.forward(pass, pass.input, hidden);
    if (!downsample_) return second_.forward(pass, hidden, pass.output, pass.input);
    second_.forward(pass, hidden, pass.output);
    downsample_->forward(pass, pass.input, pass.output, pass.output);
  }

  void backward(const Pass& pass, const Gradients& grad) override {
    const Floats hidden = hidden_.span().first(pass.output.size());
    const Floats spare = spare_.span().first(hidden.size());
    ConstFloats second_grad = grad.output;
    if (downsample_) {
      pass.device.for_each(
          spare.size(),
          ChainKernel<ReluFunction>{pass.output.address(), grad.output.address(), spare.address()});
      second_grad = spare;
    }
    second_.backward(pass, hidden, pass.output, grad, second_grad, spare);
    first_.backward(pass, pass.input, hidden, grad, spare, grad.input);
    if (!downsample_) {
      return pass.device.for_each(
          grad.input.size(),
          ShortcutChainKernel{pass.output.address(), grad.output.address(), grad.input.address()});
    }
    const Floats carried = spare_.span().first(grad.input.size());
    downsample_->backward(pass, pass.input, pass.output, grad, grad.output, carried);
    pass.device.for_each(carried.size(), ShortcutKernel{carried.address(), grad.input.address()});
  }

 private:
  /// A convolution, and the batch norm behind it.
  struct Unit {
    Unit(BasicBlock& block, const char* conv_name, const char* norm_name, const Sliding& window,
         bool rectified)
        : conv(block.output_shape().channels, window, false),
          norm(block.output_shape(), rectified),
          of_conv(block.add(conv_name, conv)),
          of_norm(block.add(norm_name, norm)) {}

    void prepare(Device& device, std::size_t max_rows) {
      conv.prepare(device, max_rows);
      norm.prepare(device, max_rows);
      convolved = {device, max_rows * conv.output_shape().size()};
    }

    void forward(const Pass& block, ConstFloats x, Floats y, ConstFloats shortcut = {}) {
      const Floats between = convolved.span().first(y.size());
      conv.forward(pass_of(of_conv, block, x, between));
      norm.forward(pass_of(of_norm, block, between, y), shortcut);
    }

    /// `dx` may take the place of `dy`.
    void backward(const Pass& block, ConstFloats x, Floats y, const Gradients& grad, ConstFloats dy,
                  Floats dx) {
      const Floats between = convolved.span().first(y.size());  // Its gradient takes its place.
      norm.backward(pass_of(of_norm, block, between, y), grad_of(of_norm, grad, dy, between));
      conv.backward(pass_of(of_conv, block, x, between), grad_of(of_conv, grad, between, dx));
    }

    Conv conv;
    BatchNorm norm;
    Placing of_conv, of_norm;
    DeviceArray<float> convolved;
  };

  BasicBlock(std::size_t filters, Spec& spec, const Shape& input)
      : BasicBlock(filters, keeping_centres(input, 3, spec.integer("stride", 1, kLargestWindow, 1)),
                   input) {}
  // The block's last ReLU belongs to whichever norm comes last.
  BasicBlock(std::size_t filters, const Sliding& window, const Shape& input)
      : Block(output_of(window, filters)),
        window_(window),
        first_(*this, "conv1", "bn1", window, true),
        second_(*this, "conv2", "bn2", keeping_centres(output_shape(), 3, 1), keeps_shape()) {
    if (keeps_shape()) return;
    downsample_.emplace(*this, "downsample.0", "downsample.1",
                        keeping_centres(input, 1, window.stride), true);
  }

  bool keeps_shape() const {
    return window_.stride == 1 && window_.channels == output_shape().channels;
  }
  std::size_t widest() const { return std::max(window_.image_size(), output_shape().size()); }

  Sliding window_;
  Unit first_, second_;
  std::optional<Unit> downsample_;
  DeviceArray<float> hidden_, spare_;
};

}  // namespace drover::layers
