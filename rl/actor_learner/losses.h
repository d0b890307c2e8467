#pragma once

#include "drover/core/portable.h"

namespace drover::rl {

/// Sums over some steps, without their costs.
template <class Real>
struct Losses {
  Real policy = 0;
  Real baseline = 0;  ///< Half the squared error of the value.
  Real entropy = 0;   ///< The policy's, which the objective rewards.

  DROVER_HOST_DEVICE Losses& operator+=(const Losses& more) {
    return *this = {policy + more.policy, baseline + more.baseline, entropy + more.entropy};
  }
};

}  // namespace drover::rl
