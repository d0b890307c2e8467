#pragma once

#include <cstddef>
#include <cstdint>

#include "drover/core/portable.h"
#include "drover/workers/nn/activation_kernels.h"

namespace drover::layers::lstm {

/// The arrays of one step of every sequence. Gates are in PyTorch's order: input, forget, cell and
/// output. Both kernels run on sequences.
struct Step {
  std::size_t index, steps, width;
  const std::uint8_t* restarts;  ///< [sequence, step]
  float* row_gates;              ///< [sequence, step, gate, unit]
  float* gates;                  ///< [sequence, gate, unit]
  float* cells;                  ///< [sequence, unit], before the step.

  DROVER_HOST_DEVICE std::size_t row(std::size_t sequence) const {
    return sequence * steps + index;
  }

  /// 1 if the next step starts from this one's state, and otherwise 0.
  DROVER_HOST_DEVICE float carried(std::size_t sequence) const {
    return index + 1 < steps && restarts[row(sequence) + 1] != 0 ? 0.0F : 1.0F;
  }
};

/// `row_gates` holds the input's share of the gates, and `gates` the state's. It leaves their
/// activations in `gates`.
struct ForwardKernel {
  Step step;
  float* output;
  float* next_hidden;
  float* next_cells;

  template <class Lanes>
  DROVER_HOST_DEVICE void run(std::size_t sequence, Lanes lanes) const {
    const std::size_t w = step.width;
    const float carried = step.carried(sequence);
    const float* given = step.row_gates + step.row(sequence) * 4 * w;
    const float* cells = step.cells + sequence * w;
    float* gates = step.gates + sequence * 4 * w;
    float* y = output + step.row(sequence) * w;
    float* hidden_out = next_hidden + sequence * w;
    float* cells_out = next_cells + sequence * w;

    for (std::size_t first = 0; first < 4 * w; first += w) {
      const auto activate = [&](auto function) {
        lanes.for_each(w, [=](std::size_t j) {
          gates[first + j] = function.value(gates[first + j] + given[first + j]);
        });
      };
      first == 2 * w ? activate(TanhFunction()) : activate(SigmoidFunction());
    }
    lanes.for_each(w, [=](std::size_t j) {
      const float cell = gates[w + j] * cells[j] + gates[j] * gates[2 * w + j];
      const float hidden = gates[3 * w + j] * TanhFunction::value(cell);
      y[j] = hidden;
      cells_out[j] = carried * cell;
      hidden_out[j] = carried * hidden;
    });
  }
};

/// It leaves the gradient of the gates in both of their arrays.
struct BackwardKernel {
  Step step;
  const float* output_grad;
  const float* hidden_grad;  ///< From the next step.
  float* cell_grad;          ///< Likewise, and then for the step before.

  template <class Lanes>
  DROVER_HOST_DEVICE void run(std::size_t sequence, Lanes lanes) const {
    const std::size_t w = step.width;
    const float carried = step.carried(sequence);
    const float* cells = step.cells + sequence * w;
    const float* dy = output_grad + step.row(sequence) * w;
    const float* dh_later = hidden_grad + sequence * w;
    float* dc_later = cell_grad + sequence * w;
    float* gates = step.gates + sequence * 4 * w;
    float* given = step.row_gates + step.row(sequence) * 4 * w;

    lanes.for_each(w, [=](std::size_t j) {
      const float i = gates[j];
      const float f = gates[w + j];
      const float g = gates[2 * w + j];
      const float o = gates[3 * w + j];
      const float squashed = TanhFunction::value(f * cells[j] + i * g);
      const float dh = dy[j] + carried * dh_later[j];
      const float dc = TanhFunction::chain(squashed, o * dh) + carried * dc_later[j];
      given[j] = gates[j] = SigmoidFunction::chain(i, g * dc);
      given[w + j] = gates[w + j] = SigmoidFunction::chain(f, cells[j] * dc);
      given[2 * w + j] = gates[2 * w + j] = TanhFunction::chain(g, i * dc);
      given[3 * w + j] = gates[3 * w + j] = SigmoidFunction::chain(o, squashed * dh);
      dc_later[j] = f * dc;
    });
  }
};

}  // namespace drover::layers::lstm
