#pragma once

#include <string>
#include <vector>

#include "drover/core/device_array.h"
#include "drover/optim/optimizer.h"
#include "drover/optim/rules/update.h"
#include "drover/optim/schedule.h"

namespace drover {

/// A worker's own steps between two pushes, on its device. The calls for a push are:
///
///   begin, then (write the gradient at `weights`, step) for each batch, then end.
class LocalDescent {
 public:
  struct Options {
    Schedule schedule;  ///< Over the model's updates, so one push's steps are all the same size.
    double l2 = 0;
    double proximal = 0;
    double clip_norm = 0;
    std::vector<Range> trainable;  ///< As in Learning.
    std::string optimizer = "sgd";

    /// The arrays that it keeps from push to push.
    std::vector<std::string> state_names() const {
      return Optimizer({.name = optimizer}).state_names();
    }
  };

  LocalDescent(Device& device, std::size_t size, Options options);

  /// `distance` is to hold the origin less the weights, which a server can take for a gradient.
  void begin(ConstFloats origin, Floats distance, Progress progress);
  ConstFloats weights() const { return at_origin_ ? origin_ : ConstFloats(weights_.span()); }
  Floats gradient() const { return gradient_.span(); }
  /// `number` counts the worker's batches in the whole run, from 1.
  void step(std::int64_t number);
  /// Weighs the distance by this worker's share of its group's rows.
  void end(double share);

  /// The optimizer's arrays, one after another.
  Floats state() const { return state_.span(); }

 private:
  void step_by_rule(Range part, std::int64_t number);

  Device& device_;
  Options options_;
  DeviceArray<float> weights_;
  DeviceArray<float> gradient_;
  Optimizer optimizer_;
  DeviceArray<float> state_;
  DeviceArray<double> squared_norm_;
  DeviceArray<Verdict> verdict_;
  ConstFloats origin_;
  Floats distance_;
  float lr_ = 0;
  bool at_origin_ = true;
};

}  // namespace drover
