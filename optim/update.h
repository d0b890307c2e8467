#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "drover/core/device_span.h"
#include "drover/core/portable.h"

namespace drover {

/// Every rule's settings. Each rule reads its own, and supplies the defaults for those unset.
struct OptimizerOptions {
  std::string name = "adam";
  double l2 = 0;  ///< l2 * w joins the gradient, after clipping.
  std::optional<double> momentum;
  std::optional<double> beta1;
  std::optional<double> beta2;
  std::optional<double> alpha;
  std::optional<double> epsilon;
  std::optional<double> weight_decay;
};

/// A rule's step size when the user names none. A linear model's few weights have further to go.
struct DefaultLr {
  double network;
  double linear_model;
};

/// One step on one range of the model. All arrays are equally long.
struct Update {
  static constexpr std::size_t kMaxState = 4;

  Floats weights;
  std::array<Floats, kMaxState> state;  ///< In the order of the rule's state names.
  ConstFloats gradient;
  float gradient_scale = 1;
  double lr = 0;
  std::int64_t step = 1;  ///< Counts from 1.
};

/// The one pass over memory that a step makes, whatever the rule.
template <class Rule>
struct UpdateKernel {
  float* weights;
  const float* gradient;
  float gradient_scale;
  float l2;
  Rule rule;

  DROVER_HOST_DEVICE void operator()(std::size_t i) const {
    const float w = weights[i];
    weights[i] = rule(i, w, gradient_scale * gradient[i] + l2 * w);
  }
};

}  // namespace drover
