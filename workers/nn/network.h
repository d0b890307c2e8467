#pragma once

#include <array>
#include <cstdint>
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
  /// `with_input_grad` also carries the gradient through to the input.
  Network(Device& device, Architecture architecture, std::size_t max_rows,
          bool with_input_grad = false);

  const Model& model() const { return model_; }

  /// Scores a batch, with dropout off.
  void evaluate(ConstFloats weights, const Batch& batch);
  /// Scores a batch, and overwrites `gradient` with that of its mean loss.
  void differentiate(ConstFloats weights, const Batch& batch, std::uint64_t random_key,
                     Floats gradient);
  Score take_score() { return loss_.take_score(); }

  /// Of the last batch.
  ConstFloats output_of(std::size_t stage) const { return passes_[stage].output; }
  ConstFloats input_grad() const { return input_grad_; }

 private:
  /// Returns the loss's gradient with respect to the outputs.
  ConstFloats forward(ConstFloats weights, const Batch& batch, bool training,
                      std::uint64_t random_key);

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
