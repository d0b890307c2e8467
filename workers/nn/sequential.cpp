#include "drover/workers/nn/sequential.h"

#include <algorithm>
#include <utility>

#include "drover/core/random.h"

namespace drover {

Sequential::Sequential(Device& device, Architecture architecture, std::size_t max_rows,
                       bool with_input_grad)
    : device_(device), model_(std::move(architecture)), with_input_grad_(with_input_grad) {
  const std::vector<Model::Stage>& stages = model_.stages();
  std::size_t widest = with_input_grad ? model_.architecture().input.size() : 0;
  for (const Model::Stage& stage : stages) {
    const std::size_t width = stage.layer->output_shape().size();
    if (!stage.layer->is_view()) widest = std::max(widest, width);
    outputs_.emplace_back(device, stage.has_output() ? max_rows * width : 0);
    stage.layer->prepare(device, max_rows);
  }
  for (DeviceArray<float>& grad : grads_) grad = {device, max_rows * widest};
  const std::vector<float> initial = model_.initial_buffers();
  buffers_ = {device, initial.size()};
  device.upload(initial, buffers());
  passes_.reserve(stages.size());
  // Layers before the first that learns need no gradient.
  const auto learns = [&](const Model::Stage& stage) {
    return stage.weights.size() > 0 && !model_.is_frozen(stage);
  };
  while (!with_input_grad && !learns(stages[first_to_differentiate_])) ++first_to_differentiate_;
}

ConstFloats Sequential::forward(ConstFloats weights, const Input& input,
                                const BeforeReading& before_reading) {
  passes_.clear();
  ConstFloats x = input.dense;
  Recurrence recurrence = input.recurrence;
  for (const Model::Stage& stage : model_.stages()) {
    const std::size_t index = passes_.size();
    const DeviceArray<float>& room = outputs_[stage.fuses_relu ? index + 1 : index];
    const Floats y = stage.layer->is_view()
                         ? Floats()
                         : room.span().first(input.rows * stage.layer->output_shape().size());
    passes_.push_back({device_, input.rows, index == 0 ? input.sparse : nullptr, x, y,
                       stage.weights.of(weights), stage.bias.of(weights),
                       stage.buffers.of(buffers()),
                       model_.is_frozen(stage) ? Mode::evaluation : input.mode,
                       random_bits(input.random_key, index), stage.fuses_relu, recurrence});
    recurrence.skip(stage.layer->state_size());
    if (stage.layer->is_view() || (index > 0 && passes_[index - 1].relu)) continue;
    if (before_reading && stage.weights.size() > 0) before_reading(stage.extent().end);
    stage.layer->forward(passes_.back());
    x = y;
  }
  return x;
}

void Sequential::backward(Floats gradient, const Finished& finished) {
  ConstFloats dy = output_grad();
  std::size_t spare = 1;
  for (std::size_t index = passes_.size(); index-- > first_to_differentiate_;) {
    const Model::Stage& stage = model_.stages()[index];
    if (stage.layer->is_view()) continue;
    const Pass& pass = passes_[index];
    const bool needs_dx = with_input_grad_ || index > first_to_differentiate_;
    const Floats dx = grads_[spare].span().first(needs_dx ? pass.input.size() : 0);
    stage.layer->backward(pass, {dy, dx, stage.weights.of(gradient), stage.bias.of(gradient)});
    if (model_.is_frozen(stage)) device_.zero(stage.extent().of(gradient));
    if (finished && stage.weights.size() > 0) finished(stage.weights.begin);
    dy = dx;
    spare = 1 - spare;
  }
  input_grad_ = dy;
  const std::size_t frozen_below = model_.stages()[first_to_differentiate_].weights.begin;
  if (frozen_below == 0) return;
  device_.zero(gradient.first(frozen_below));
  if (finished) finished(0);
}

Buckets::Buckets(const Model& model, std::size_t size) {
  constexpr std::size_t kLeastFloats = 1 << 15;
  for (std::size_t index = model.stages().size(); index-- > 0;) {
    const Range weights = model.stages()[index].weights;
    const std::size_t begin = weights.begin;
    if (weights.size() == 0 || (size - begin < kLeastFloats && begin > 0)) continue;
    ranges_.push_back({begin, std::exchange(size, begin)});
  }
}

}  // namespace drover
