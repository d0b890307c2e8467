#pragma once

#include <cstddef>

#include "drover/core/portable.h"
#include "drover/workers/nn/layer_kernels.h"

/// Between a table and the dense layers over it. A sample has a slot for its bias and numbers, and
/// then one for each field. `pooled` is [sample, slot, width]: the sum of each slot's rows.
namespace drover::embedding {

using layers::CopyColumns;

struct Layout {
  std::size_t slots, width, factors;
  std::size_t inputs;  ///< Of the layers.

  /// Where a field's factors start among the inputs.
  DROVER_HOST_DEVICE std::size_t input_of(std::size_t sample, std::size_t slot) const {
    return sample * inputs + (slot - 1) * factors;
  }
};

/// Lays the fields' factors side by side. On [sample and field, factor].
struct Concatenate {
  Layout layout;
  const float* pooled;
  float* inputs;

  DROVER_HOST_DEVICE void operator()(std::size_t i, std::size_t k) const {
    const std::size_t sample = i / (layout.slots - 1);
    const std::size_t slot = 1 + i - sample * (layout.slots - 1);
    inputs[layout.input_of(sample, slot) + k] =
        pooled[(sample * layout.slots + slot + 1) * layout.width - layout.factors + k];
  }
};

/// On [sample and slot, width].
struct ConcatenateBackward {
  Layout layout;
  const float* input_grad;
  float* pooled_grad;

  DROVER_HOST_DEVICE void operator()(std::size_t i, std::size_t j) const {
    const std::size_t slot = i % layout.slots;
    const std::size_t weights = layout.width - layout.factors;
    pooled_grad[i * layout.width + j] =
        slot == 0 || j < weights
            ? 0
            : input_grad[layout.input_of(i / layout.slots, slot) + j - weights];
  }
};

/// Of slots a > b, in the order (1, 0), (2, 0), (2, 1)...
DROVER_HOST_DEVICE inline std::size_t pair_of(std::size_t a, std::size_t b) {
  return a * (a - 1) / 2 + b;
}

/// The inputs are the first slot, and then the dot product of each pair. On [sample and slot,
/// slot].
struct DotPairs {
  Layout layout;
  const float* pooled;
  float* inputs;

  DROVER_HOST_DEVICE void operator()(std::size_t i, std::size_t b) const {
    const std::size_t a = i % layout.slots;
    if (b >= a) return;
    float sum = 0;
    for (std::size_t k = 0; k < layout.width; ++k)
      sum += pooled[i * layout.width + k] * pooled[(i - a + b) * layout.width + k];
    inputs[i / layout.slots * layout.inputs + layout.width + pair_of(a, b)] = sum;
  }
};

/// On [sample and slot, width].
struct DotPairsBackward {
  Layout layout;
  const float* pooled;
  const float* input_grad;
  float* pooled_grad;

  DROVER_HOST_DEVICE void operator()(std::size_t i, std::size_t k) const {
    const std::size_t a = i % layout.slots;
    const float* grad = input_grad + i / layout.slots * layout.inputs;
    float sum = a == 0 ? grad[k] : 0;
    for (std::size_t b = 0; b < layout.slots; ++b) {
      if (b == a) continue;
      sum += grad[layout.width + (b < a ? pair_of(a, b) : pair_of(b, a))] *
             pooled[(i - a + b) * layout.width + k];
    }
    pooled_grad[i * layout.width + k] = sum;
  }
};

}  // namespace drover::embedding
