#pragma once

#include "drover/rl/algorithms/trajectory_kernels.h"

namespace drover::rl {

/// The discounted rewards up to a trajectory's end, and then the value there.
template <class Real>
struct NStepReturn {
  Real gamma;

  DROVER_HOST_DEVICE Target<Real> operator()(const Transition<Real>& step,
                                             const Target<Real>& next) const {
    const Real total = step.earned(gamma) + step.discount(gamma) * next.vs;
    return {step.value, total, total - step.value};
  }
};

}  // namespace drover::rl
