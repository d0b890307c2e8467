#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "drover/rl/policy/distributions.h"

namespace drover::rl {

/// The values of the choices at one observation, from their advantages and then the observation's
/// value (Wang et al., 2016). Choices that a mask forbids take no part.
template <class Real>
class Duelling {
 public:
  DROVER_HOST_DEVICE Duelling(const Real* outputs, std::size_t choices)
      : outputs_(outputs), choices_(choices) {
    for (std::size_t i = 0; i < choices; ++i) {
      if (!allows(i)) continue;
      sum_ += outputs[i];
      allowed_ += 1;
    }
  }

  DROVER_HOST_DEVICE Real q(std::size_t choice) const {
    return outputs_[choices_] + outputs_[choice] - sum_ / allowed_;
  }

  DROVER_HOST_DEVICE std::size_t best() const {
    std::size_t best = 0;
    for (std::size_t i = 1; i < choices_; ++i) best = outputs_[i] > outputs_[best] ? i : best;
    return best;
  }

  /// Of slope * q(choice), by output.
  DROVER_HOST_DEVICE void differentiate(std::size_t choice, Real slope, Real* gradient) const {
    for (std::size_t i = 0; i < choices_; ++i) gradient[i] = allows(i) ? -slope / allowed_ : 0;
    gradient[choice] += slope;
    gradient[choices_] = slope;
  }

 private:
  DROVER_HOST_DEVICE bool allows(std::size_t choice) const {
    return !(outputs_[choice] <= kForbidden);
  }

  const Real* outputs_;
  std::size_t choices_;
  Real sum_ = 0;
  Real allowed_ = 0;
};

/// Some steps from the replay buffer, as one.
struct Replayed {
  std::uint32_t choice;
  float reward;    ///< Discounted, over those steps.
  float discount;  ///< Of the value that follows them.
  float weight;    ///< It undoes the bias of the priorities.
};

/// The online network picks the next choice, and the target network values it (van Hasselt et al.,
/// 2016).
template <class Real>
DROVER_HOST_DEVICE Real double_q_target(const Replayed& step, const Duelling<Real>& online,
                                        const Duelling<Real>& target) {
  return step.reward + step.discount * target.q(online.best());
}

/// Huber's loss, and its gradient by the network's outputs. It runs on rows.
struct DoubleQKernel {
  const Replayed* steps;
  const float* outputs;
  const float* next_online;
  const float* next_target;
  std::size_t choices;
  float weight;  ///< Of each row.
  float* output_grad;
  float* errors;

  DROVER_HOST_DEVICE void operator()(std::size_t row) const {
    const std::size_t first = row * (choices + 1);
    const Duelling<float> now(outputs + first, choices);
    const float error = errors[row] =
        now.q(steps[row].choice) - double_q_target<float>(steps[row],
                                                          {next_online + first, choices},
                                                          {next_target + first, choices});
    const float slope = error > 1 ? 1 : error < -1 ? -1 : error;
    now.differentiate(steps[row].choice, weight * steps[row].weight * slope, output_grad + first);
  }
};

}  // namespace drover::rl
