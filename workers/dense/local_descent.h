#pragma once

#include <vector>

#include "drover/core/device_array.h"
#include "drover/optim/rules/update.h"
#include "drover/optim/schedule.h"

namespace drover {

/// A worker's own SGD between two pushes, on its device. The calls for a push are:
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
  };

  LocalDescent(Device& device, std::size_t size, const Options& options);

  /// `distance` is to hold the origin less the weights, which a server can take for a gradient.
  void begin(ConstFloats origin, Floats distance, Progress progress);
  ConstFloats weights() const { return at_origin_ ? origin_ : ConstFloats(weights_.span()); }
  Floats gradient() const { return gradient_.span(); }
  void step();
  /// Weighs the distance by this worker's share of its group's rows.
  void end(double share);

 private:
  Device& device_;
  Options options_;
  DeviceArray<float> weights_;
  DeviceArray<float> gradient_;
  DeviceArray<double> squared_norm_;
  DeviceArray<Verdict> verdict_;
  ConstFloats origin_;
  Floats distance_;
  float lr_ = 0;
  bool at_origin_ = true;
};

}  // namespace drover
