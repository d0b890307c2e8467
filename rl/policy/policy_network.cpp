#include "drover/rl/policy/policy_network.h"

#include <utility>

#include "drover/rl/policy/observation_kernels.h"

namespace drover::rl {

PolicyNetwork::PolicyNetwork(Device& device, const Spaces& spaces, Architecture architecture,
                             std::size_t max_rows)
    : Sequential(device, std::move(architecture), max_rows),
      device_(device),
      spaces_(spaces),
      max_rows_(max_rows),
      categories_(device, spaces.categories().size()),
      inputs_(device, max_rows * model().architecture().input.size()) {
  device.upload(spaces.categories(), categories_.span());
}

ActionLayout PolicyNetwork::layout() const {
  return {categories_.span().address(), categories_.span().size(), spaces_.logits(),
          spaces_.numbers()};
}

void PolicyNetwork::normalise(std::span<const float> buffers) {
  device_.upload(buffers, Sequential::buffers());
}

ConstFloats PolicyNetwork::look(ConstFloats weights, const Observed& observed) {
  const std::size_t rows = observed.places.size() / spaces_.stack;
  const std::size_t size = spaces_.frame.size();
  const ChosenFrames chosen{observed.frames.address(), observed.places.address(),
                            spaces_.frame_bytes(), spaces_.stack};
  Inputs inputs{inputs_.span().address(), model().architecture().input.size()};
  if (!buffers().empty()) {
    inputs.mean = buffers().address();
    inputs.inverse_deviation = inputs.mean + model().buffers().back().offset;
  }

  if (spaces_.stack > 1) {
    device_.for_each(rows, size, StackKernel{chosen, inputs});
  } else if (spaces_.bytes) {
    device_.for_each(rows, size, ObserveKernel<std::uint8_t>{chosen, inputs, 0, 0});
  } else {
    device_.for_each(rows, size, ObserveKernel<float>{chosen, inputs, 0, 0});
  }
  if (spaces_.extra > 0) {
    device_.for_each(rows, spaces_.extra,
                     ObserveKernel<float>{chosen, inputs, spaces_.extra_offset(), size});
  }

  forward(weights, {.rows = rows,
                    .dense = inputs_.span().first(rows * inputs.width),
                    .recurrence = observed.recurrence});
  if (spaces_.masked) {
    device_.for_each(
        rows, spaces_.logits(),
        MaskKernel{chosen, spaces_.mask_offset(), outputs().address(), spaces_.outputs()});
  }
  return outputs();
}

}  // namespace drover::rl
