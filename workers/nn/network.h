#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

#include "drover/core/device_array.h"
#include "drover/workers/nn/batch.h"
#include "drover/workers/nn/loss.h"
#include "drover/workers/nn/model.h"

namespace drover {

/// A model that can run on a device, in batches of 1 to `max_rows`. All its memory is made here.
/// Weights and gradients are flat vectors that the caller owns.
class Network {
 public:
  /// Told that the gradient is written from an offset to its end.
  using Finished = std::function<void(std::size_t from)>;

  /// `with_input_grad` also carries the gradient through to the input.
  Network(Device& device, Architecture architecture, std::size_t max_rows,
          bool with_input_grad = false);

  const Model& model() const { return model_; }

  /// Scores a batch, with dropout off.
  void evaluate(ConstFloats weights, const Batch& batch);
  /// Scores a batch, and overwrites `gradient` with that of its mean loss. If the batch is part
  /// of a larger one, of `rows_in_all`, it is the batch's share of that one's gradient.
  void differentiate(ConstFloats weights, const Batch& batch, std::uint64_t random_key,
                     Floats gradient, std::optional<std::size_t> rows_in_all = {},
                     const Finished& finished = {});
  Score take_score() { return loss_.take_score(); }

  /// Of the last batch.
  ConstFloats output_of(std::size_t stage) const { return passes_[stage].output; }
  ConstFloats outputs() const { return passes_.back().output; }
  ConstFloats input_grad() const { return input_grad_; }

 private:
  /// Returns the loss's gradient with respect to the outputs.
  ConstFloats forward(ConstFloats weights, const Batch& batch, bool training,
                      std::uint64_t random_key, std::size_t rows_in_all);

  Device& device_;
  Model model_;
  Loss loss_;
  bool with_input_grad_;
  std::size_t first_to_differentiate_ = 0;
  std::vector<DeviceArray<float>> outputs_;  // By stage.
  std::array<DeviceArray<float>, 2> grads_;  // Each layer reads one and writes the other.
  std::vector<Pass> passes_;
  ConstFloats input_grad_;
};

}  // namespace drover
