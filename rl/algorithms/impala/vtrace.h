// V-trace (Espeholt et al., 2018, section 4), which corrects for an actor's policy mu being older
// than the learner's pi.
#pragma once

#include <cmath>

#include "drover/rl/algorithms/trajectory_kernels.h"

namespace drover::rl {

template <class Real>
struct Vtrace {
  Real gamma;
  Real rho_bar = 1;     ///< Caps the ratio pi / mu in the value's target,
  Real c_bar = 1;       ///< in the trace,
  Real pg_rho_bar = 1;  ///< and in the policy's gradient.
  Real lambda = 1;

  DROVER_HOST_DEVICE Target<Real> operator()(const Transition<Real>& step,
                                             const Target<Real>& next) const {
    const Real ratio = std::exp(step.log_rho);
    const auto capped = [&](Real bar) { return ratio > bar ? bar : ratio; };
    const Real discount = step.discount(gamma);
    const Real reward = step.earned(gamma);

    const Real delta = capped(rho_bar) * (reward + discount * next.value - step.value);
    return {step.value,
            step.value + delta + discount * lambda * capped(c_bar) * (next.vs - next.value),
            capped(pg_rho_bar) * (reward + discount * next.vs - step.value)};
  }
};

}  // namespace drover::rl
