#pragma once

#include <fmt/format.h>

#include "drover/core/device_array.h"
#include "drover/workers/nn/layer.h"
#include "drover/workers/nn/layer_kernels.h"
#include "drover/workers/nn/lstm_kernels.h"

namespace drover::layers {

/// lstm:WIDTH.  Its state is the hidden units and then the cells. Gradients flow back as far as a
/// sequence's start, and no further.
class Lstm final : public Layer {
 public:
  static constexpr auto kTakes = LayerType::Takes::vectors;

  Lstm(Spec& spec, const LayerInput& input)
      : Layer({static_cast<std::size_t>(spec.integer("width", 1, 1 << 16, 64))}),
        input_(input),
        in_(input.shape.size()),
        width_(output_shape().size()),
        gates_(4 * width_) {}

  std::vector<Parameter> parameters() const override {
    const std::size_t channels = input_.shape.channels;  // As in Dense.
    std::vector<Parameter> all{
        {"weight_ih",
         {gates_, in_},
         {{gates_, 1}, {channels, gates_}, {in_ / channels, channels * gates_}},
         in_},
        {"weight_hh", {gates_, width_}, {{gates_, 1}, {width_, gates_}}, width_}};
    if (input_.bias) all.push_back(Parameter::bias(gates_));
    return all;
  }

  std::string torch() const override {
    return fmt::format("Lstm({}, {}{})", in_, width_, input_.bias ? "" : ", bias=False");
  }

  std::size_t state_size() const override { return 2 * width_; }
  double kept_size() const override { return 14 * static_cast<double>(width_); }

  void prepare(Device& device, std::size_t max_rows) override {
    for (auto* array : {&row_gates_, &step_gates_}) *array = {device, max_rows * gates_};
    for (auto* array : {&hidden_, &cells_}) *array = {device, 2 * max_rows * width_};
    for (auto* array : {&hidden_grad_, &cell_grad_}) *array = {device, max_rows * width_};
  }

  void forward(const Pass& pass) override {
    const Recurrence& order = pass.recurrence;
    const std::size_t sequences = pass.rows / order.steps;
    const auto copy = [&](const CopyColumns& kernel) {
      pass.device.for_each(sequences, width_, kernel);
    };
    copy({order.start, order.pitch, hidden_.span().address(), width_});
    copy({order.start + width_, order.pitch, cells_.span().address(), width_});
    pass.device.multiply(Matrix{pass.input, pass.rows, in_}, from_input(pass), {pass.bias},
                         row_gates_.span().first(pass.rows * gates_));

    for (std::size_t t = 0; t < order.steps; ++t) {
      pass.device.multiply(Matrix{at(pass, hidden_, t, width_), sequences, width_},
                           from_state(pass), {}, at(pass, step_gates_, t, gates_));
      pass.device.for_each_row(sequences, gates_,
                               lstm::ForwardKernel{step(pass, t), pass.output.address(),
                                                   at(pass, hidden_, t + 1, width_).address(),
                                                   at(pass, cells_, t + 1, width_).address()});
    }
    if (order.end == nullptr) return;
    copy({at(pass, hidden_, order.steps, width_).address(), width_, order.end, order.pitch});
    copy(
        {at(pass, cells_, order.steps, width_).address(), width_, order.end + width_, order.pitch});
  }

  void backward(const Pass& pass, const Gradients& grad) override {
    Device& device = pass.device;
    const std::size_t sequences = pass.rows / pass.recurrence.steps;
    const Floats dh = at(pass, hidden_grad_, 0, width_);
    const Floats dc = at(pass, cell_grad_, 0, width_);
    device.zero(dh);
    device.zero(dc);
    for (std::size_t t = pass.recurrence.steps; t-- > 0;) {
      device.for_each_row(
          sequences, gates_,
          lstm::BackwardKernel{step(pass, t), grad.output.address(), dh.address(), dc.address()});
      device.multiply(Matrix{at(pass, step_gates_, t, gates_), sequences, gates_},
                      from_state(pass).transposed(), {}, dh);
    }

    const auto rows_of = [&](const DeviceArray<float>& array, std::size_t columns) {
      return Matrix{array.span().first(pass.rows * columns), pass.rows, columns};
    };
    const Matrix by_row = rows_of(row_gates_, gates_);
    device.multiply(Matrix{pass.input, pass.rows, in_}.transposed(), by_row, {},
                    grad.weights.first(in_ * gates_));
    device.multiply(rows_of(hidden_, width_).transposed(), rows_of(step_gates_, gates_), {},
                    state_weights().of(grad.weights));
    if (!grad.bias.empty()) device.sum_rows(by_row.values, grad.bias);
    if (!grad.input.empty()) device.multiply(by_row, from_input(pass).transposed(), {}, grad.input);
  }

 private:
  Range state_weights() const {
    const std::size_t begin = round_up(in_ * gates_, Parameter::kAlignment);
    return {begin, begin + width_ * gates_};
  }

  Matrix from_input(const Pass& pass) const {
    return {pass.weights.first(in_ * gates_), in_, gates_};
  }

  Matrix from_state(const Pass& pass) const {
    return {state_weights().of(pass.weights), width_, gates_};
  }

  /// One step of an array that is [step, sequence, column].
  static Floats at(const Pass& pass, const DeviceArray<float>& array, std::size_t t,
                   std::size_t columns) {
    const std::size_t size = pass.rows / pass.recurrence.steps * columns;
    return array.span().subspan(t * size, size);
  }

  lstm::Step step(const Pass& pass, std::size_t t) const {
    return {t,
            pass.recurrence.steps,
            width_,
            pass.recurrence.restarts,
            row_gates_.span().address(),
            at(pass, step_gates_, t, gates_).address(),
            at(pass, cells_, t, width_).address()};
  }

  LayerInput input_;
  std::size_t in_, width_, gates_;
  DeviceArray<float> row_gates_;
  DeviceArray<float> step_gates_, hidden_, cells_;  // These are by step, and then by sequence.
  DeviceArray<float> hidden_grad_, cell_grad_;
};

}  // namespace drover::layers
