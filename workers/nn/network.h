#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "drover/workers/data/batch.h"
#include "drover/workers/nn/loss.h"
#include "drover/workers/nn/sequential.h"

namespace drover {

/// Layers, and a supervised loss on their outputs.
class Network : public Sequential {
 public:
  Network(Device& device, Architecture architecture, std::size_t max_rows,
          bool with_input_grad = false)
      : Sequential(device, std::move(architecture), max_rows, with_input_grad),
        loss_(device, model().architecture().loss, max_rows) {}

  /// Scores a batch, with dropout off.
  void evaluate(ConstFloats weights, const Batch& batch) {
    run(weights, batch, Mode::evaluation);
    loss_.score(batch, outputs(), output_grad(), batch.size());
  }

  /// Scores a batch, and overwrites `gradient` with that of its mean loss. If the batch is part
  /// of a larger one, of `rows_in_all`, it is the batch's share of that one's gradient.
  void differentiate(ConstFloats weights, const Batch& batch, std::uint64_t random_key,
                     Floats gradient, std::optional<std::size_t> rows_in_all = {},
                     const Finished& finished = {}) {
    start(weights, batch, random_key);
    finish(batch, gradient, rows_in_all, finished);
  }

  /// The same in two halves: the forward pass, and the rest.
  void start(ConstFloats weights, const Batch& batch, std::uint64_t random_key,
             const BeforeReading& before_reading = {}) {
    run(weights, batch, Mode::training, random_key, before_reading);
  }
  void finish(const Batch& batch, Floats gradient, std::optional<std::size_t> rows_in_all,
              const Finished& finished) {
    loss_.score(batch, outputs(), output_grad(), rows_in_all.value_or(batch.size()));
    backward(gradient, finished);
  }

  /// Overwrites the buffers with this batch's statistics.
  void measure(ConstFloats weights, const Batch& batch) { run(weights, batch, Mode::measuring); }

  Score take_score() { return loss_.take_score(); }

 private:
  void run(ConstFloats weights, const Batch& batch, Mode mode, std::uint64_t random_key = 0,
           const BeforeReading& before_reading = {}) {
    forward(weights,
            {batch.size(), batch.dense, batch.sparse ? &*batch.sparse : nullptr, mode, random_key},
            before_reading);
  }

  Loss loss_;
};

}  // namespace drover
