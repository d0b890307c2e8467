#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

#include "drover/core/device_array.h"
#include "drover/workers/nn/model.h"

namespace drover {

/// A model that can run on a device, in batches of 1 to `max_rows`. All its memory is made here.
/// Weights and gradients are flat vectors that the caller owns.
class Sequential {
 public:
  /// Told that the gradient is written from an offset to its end.
  using Finished = std::function<void(std::size_t from)>;
  /// Told that the weights as far as an offset are about to be read.
  using BeforeReading = std::function<void(std::size_t end)>;

  struct Input {
    std::size_t rows;
    ConstFloats dense;  ///< [rows, features], unless they are sparse.
    const SparseMatrix* sparse = nullptr;
    Mode mode = Mode::evaluation;  ///< Frozen layers are always in that one.
    std::uint64_t random_key = 0;  ///< For dropout.
    Recurrence recurrence;
  };

  /// `with_input_grad` also carries the gradient through to the input.
  Sequential(Device& device, Architecture architecture, std::size_t max_rows,
             bool with_input_grad = false);

  const Model& model() const { return model_; }
  /// They start as the model's initial ones.
  Floats buffers() const { return buffers_.span(); }

  /// Returns the outputs, which last until the next call.
  ConstFloats forward(ConstFloats weights, const Input& input,
                      const BeforeReading& before_reading = {});
  /// Where a loss puts its gradient with respect to those outputs.
  Floats output_grad() const { return grads_[0].span().first(outputs().size()); }
  /// Overwrites `gradient` with what follows from that, and with zeros for frozen layers.
  void backward(Floats gradient, const Finished& finished = {});

  /// Of the last batch.
  ConstFloats output_of(std::size_t stage) const { return passes_[stage].output; }
  Floats outputs() const { return passes_.back().output; }
  ConstFloats input_grad() const { return input_grad_; }

 private:
  Device& device_;
  Model model_;
  bool with_input_grad_;
  std::size_t first_to_differentiate_ = 0;
  std::vector<DeviceArray<float>> outputs_;  // By stage.
  std::array<DeviceArray<float>, 2> grads_;  // Each layer reads one and writes the other.
  DeviceArray<float> buffers_;
  std::vector<Pass> passes_;
  ConstFloats input_grad_;
};

/// Parts of a gradient of `size` floats that are each worth a transfer of their own, and that leave
/// as soon as the backward pass has finished them.
class Buckets {
 public:
  Buckets(const Model& model, std::size_t size);

  /// For one backward pass, which then calls `taker.offer` with each bucket.
  template <class Offer>
  Sequential::Finished to(Offer& taker) {
    next_ = 0;
    return [this, &taker](std::size_t from) {
      for (; next_ < ranges_.size() && ranges_[next_].begin >= from; ++next_)
        taker.offer(ranges_[next_]);
    };
  }

 private:
  std::vector<Range> ranges_;
  std::size_t next_ = 0;
};

}  // namespace drover
