#pragma once

#include "drover/rl/algorithms/trajectory_kernels.h"

namespace drover::rl {

/// The generalised advantage estimate (Schulman et al., 2016).
template <class Real>
struct Gae {
  Real gamma;
  Real lambda;

  DROVER_HOST_DEVICE Target<Real> operator()(const Transition<Real>& step,
                                             const Target<Real>& next) const {
    const Real delta = step.earned(gamma) + step.discount(gamma) * next.value - step.value;
    const Real advantage = delta + step.discount(gamma) * lambda * next.advantage;
    return {step.value, step.value + advantage, advantage};
  }
};

}  // namespace drover::rl
