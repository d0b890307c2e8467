#include "drover/workers/nn/network.h"

#include <algorithm>
#include <utility>

#include "drover/core/random.h"

namespace drover {

Network::Network(Device& device, Architecture architecture, std::size_t max_rows,
                 bool with_input_grad)
    : device_(device),
      model_(std::move(architecture)),
      loss_(device, model_.architecture().loss, max_rows),
      with_input_grad_(with_input_grad) {
  const std::vector<Model::Stage>& stages = model_.stages();
  std::size_t widest = with_input_grad ? model_.architecture().input.size() : 0;
  for (const Model::Stage& stage : stages) {
    const std::size_t width = stage.layer->output_shape().size();
    widest = std::max(widest, width);
    outputs_.emplace_back(device, stage.layer->is_view() ? 0 : max_rows * width);
    stage.layer->prepare(device, max_rows);
  }
  for (DeviceArray<float>& grad : grads_) grad = {device, max_rows * widest};
  passes_.reserve(stages.size());
  // Layers before the first with weights have nothing to learn.
  while (!with_input_grad && stages[first_to_differentiate_].weights.size() == 0) {
    ++first_to_differentiate_;
  }
}

ConstFloats Network::forward(ConstFloats weights, const Batch& batch, bool training,
                             std::uint64_t random_key, std::size_t rows_in_all) {
  passes_.clear();
  ConstFloats x = batch.dense;
  for (const Model::Stage& stage : model_.stages()) {
    const std::size_t index = passes_.size();
    const Floats y =
        stage.layer->is_view()
            ? Floats()
            : outputs_[index].span().first(batch.size() * stage.layer->output_shape().size());
    passes_.push_back({device_, batch.size(), index == 0 && batch.sparse ? &*batch.sparse : nullptr,
                       x, y, stage.weights.of(weights), stage.bias.of(weights), training,
                       random_bits(random_key, index)});
    if (stage.layer->is_view()) continue;
    stage.layer->forward(passes_.back());
    x = y;
  }
  const Floats output_grad = grads_[0].span().first(x.size());
  loss_.score(batch, x, output_grad, rows_in_all);
  return output_grad;
}

void Network::evaluate(ConstFloats weights, const Batch& batch) {
  forward(weights, batch, false, 0, batch.size());
}

void Network::differentiate(ConstFloats weights, const Batch& batch, std::uint64_t random_key,
                            Floats gradient, std::optional<std::size_t> rows_in_all,
                            const Finished& finished) {
  ConstFloats dy = forward(weights, batch, true, random_key, rows_in_all.value_or(batch.size()));
  std::size_t spare = 1;
  for (std::size_t index = passes_.size(); index-- > first_to_differentiate_;) {
    const Model::Stage& stage = model_.stages()[index];
    if (stage.layer->is_view()) continue;
    const Pass& pass = passes_[index];
    const bool needs_dx = with_input_grad_ || index > first_to_differentiate_;
    const Floats dx = grads_[spare].span().first(needs_dx ? pass.input.size() : 0);
    stage.layer->backward(pass, {dy, dx, stage.weights.of(gradient), stage.bias.of(gradient)});
    if (finished && stage.weights.size() > 0) finished(stage.weights.begin);
    dy = dx;
    spare = 1 - spare;
  }
  input_grad_ = dy;
}

}  // namespace drover
