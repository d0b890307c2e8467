// V-trace (Espeholt et al., 2018, section 4), which corrects for an actor's policy mu being older
// than the learner's pi.
#pragma once

#include <cmath>

#include "drover/core/portable.h"
#include "drover/rl/envs/ending.h"

namespace drover::rl {

template <class Real>
struct VtraceOptions {
  Real gamma;
  Real rho_bar = 1;     ///< Caps the ratio pi / mu in the value's target,
  Real c_bar = 1;       ///< in the trace,
  Real pg_rho_bar = 1;  ///< and in the policy's gradient.
};

template <class Real>
struct Transition {
  Real log_rho;  ///< ln pi(a|x) - ln mu(a|x)
  Real value;    ///< V(x)
  Real reward;
  Ending ending;
  Real final_value;  ///< V of the episode's last observation; read only if it was truncated.
};

template <class Real>
struct Target {
  Real value;      ///< V(x)
  Real vs;         ///< What V(x) should be.
  Real advantage;  ///< The weight of ln pi(a|x) in the policy's gradient.

  /// For the observation that follows a trajectory's last step.
  DROVER_HOST_DEVICE static Target bootstrap(Real value) { return {value, value, 0}; }
};

/// One step's target from the next one's. Fold it over a trajectory from the end.
template <class Real>
DROVER_HOST_DEVICE Target<Real> vtrace(const VtraceOptions<Real>& options,
                                       const Transition<Real>& step, const Target<Real>& next) {
  const Real ratio = std::exp(step.log_rho);
  const auto capped = [&](Real bar) { return ratio > bar ? bar : ratio; };
  // Any end cuts the trace, but only a termination also ends the rewards.
  const Real gamma = step.ending == Ending::none ? options.gamma : 0;
  const Real reward =
      step.reward + (step.ending == Ending::truncated ? options.gamma * step.final_value : 0);

  const Real delta = capped(options.rho_bar) * (reward + gamma * next.value - step.value);
  return {step.value, step.value + delta + gamma * capped(options.c_bar) * (next.vs - next.value),
          capped(options.pg_rho_bar) * (reward + gamma * next.vs - step.value)};
}

}  // namespace drover::rl
