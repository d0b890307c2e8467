#pragma once

#include <array>
#include <cmath>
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
  double l1 = 0;  ///< After a step, weights shrink towards 0 by l1 times their step size.
  std::optional<double> momentum;
  std::optional<double> beta1;
  std::optional<double> beta2;
  std::optional<double> alpha;
  std::optional<double> epsilon;
  std::optional<double> weight_decay;
  std::optional<double> overshoot_momentum;
  std::optional<double> gain_rate;
  std::optional<std::int64_t> buffer;
  std::optional<std::int64_t> drop_after;
  /// For a table: the weights at the end of each row that are factors, and their own l2.
  std::size_t factors = 0;
  std::optional<double> factor_l2;

  double l2_of_factors() const { return factor_l2.value_or(l2); }
};

/// A rule's step size when the user names none. A linear model's few weights have further to go.
struct DefaultLr {
  double network;
  double linear_model;
  double server = 1;        ///< For what workers moved in their local steps, instead of a gradient.
  bool normalises = false;  ///< The rule's steps do not shrink with the gradient.
  /// For a new network with batch normalisation, whose weights' scale no longer matters.
  double batch_normalised = network;
};

/// What sets a rule apart, where the defaults or the other flags must allow for it. A rule that has
/// any of these declares `kTraits`.
struct RuleTraits {
  bool buffers_pushes = false;       ///< It applies the mean of --buffer pushes at once.
  bool counts_overshoots = false;    ///< It gains speed while the gradients' signs agree.
  bool lengthens_beta1 = false;      ///< Its momentum should last longer as pushes get staler.
  bool buffers_all_workers = false;  ///< Its --buffer should be a push from each, and not half.

  /// The usual --buffer. With half the workers, about two buffers are applied during a push.
  std::int64_t buffer_for(std::int64_t workers) const {
    return buffers_all_workers ? workers : (workers + 1) / 2;
  }
};

/// Moves `w` towards 0 by `amount`, and no further.
DROVER_HOST_DEVICE inline float shrink(float w, float amount) {
  const float capped = w < amount ? w : amount;
  return w - (capped > -amount ? capped : -amount);
}

DROVER_HOST_DEVICE inline float sign(float x) {
  return x > 0 ? 1.0F : x < 0 ? -1.0F : 0.0F;
}

/// What a gradient's norm decides, kept on a device so that the host need not wait for it.
struct Verdict {
  float gradient_scale;
  /// The first step whose gradient was not finite, or 0. No later step is applied either.
  std::int64_t rejected_step;
};

/// The factor that brings a gradient's norm down to `max_norm`; 1 if `max_norm` is 0.
DROVER_HOST_DEVICE inline float clip_factor(double squared_norm, double max_norm) {
  const double factor = max_norm / (std::sqrt(squared_norm) + 1e-6);
  return max_norm > 0 && factor < 1 ? static_cast<float>(factor) : 1.0F;
}

/// Turns a squared norm into a verdict, and clears it for the next step.
struct JudgeKernel {
  double* squared_norm;
  Verdict* verdict;
  double max_norm;
  std::int64_t step;

  DROVER_HOST_DEVICE void operator()(std::size_t) const {
    if (verdict->rejected_step == 0 && !std::isfinite(*squared_norm)) verdict->rejected_step = step;
    verdict->gradient_scale = clip_factor(*squared_norm, max_norm);
    *squared_norm = 0;
  }
};

/// One step on one range of the model. All arrays are equally long.
struct Update {
  static constexpr std::size_t kMaxState = 4;

  Floats weights;
  std::array<Floats, kMaxState> state;  ///< In the order of the rule's state names.
  Floats moved;  ///< Unless it is empty, it is set to the change in the weights.
  ConstFloats gradient;
  float gradient_scale = 1;
  DeviceSpan<const Verdict> verdict;  ///< If there is one, it overrules `gradient_scale`.
  double lr = 0;
  std::int64_t step = 1;  ///< Counts from 1.
  std::int64_t staleness = 0;
};

/// The one pass over memory that a step makes, whatever the rule.
template <class Rule>
struct UpdateKernel {
  float* weights;
  float* moved;
  const float* gradient;
  float gradient_scale;
  float l2;
  Rule rule;

  DROVER_HOST_DEVICE void operator()(std::size_t i) const { update(i, gradient_scale); }

  DROVER_HOST_DEVICE void update(std::size_t i, float scale) const {
    const float w = weights[i];
    const float next = weights[i] = rule(i, w, scale * gradient[i] + l2 * w);
    if (moved != nullptr) moved[i] = next - w;
  }

  template <class Visit>
  requires requires(Rule listed, Visit visit) { listed.arrays(visit); }
  DROVER_HOST_DEVICE void arrays(Visit visit) {
    rule.arrays([&](auto*&... state) {
      moved == nullptr ? visit(weights, gradient, state...)
                       : visit(weights, gradient, moved, state...);
    });
  }
};

template <class Rule>
struct JudgedUpdateKernel {
  UpdateKernel<Rule> kernel;
  const Verdict* verdict;

  DROVER_HOST_DEVICE void operator()(std::size_t i) const {
    if (verdict->rejected_step == 0) kernel.update(i, verdict->gradient_scale);
  }

  template <class Visit>
  requires requires(Rule listed, Visit visit) { listed.arrays(visit); }
  DROVER_HOST_DEVICE void arrays(Visit visit) { kernel.arrays(visit); }
};

}  // namespace drover
