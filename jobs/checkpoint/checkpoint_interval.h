#pragma once

#include <algorithm>

#include "drover/core/clock.h"

namespace drover {

/// The time between checkpoints at which they take 1% of a run, given what the last one cost. The
/// bounds keep one odd measurement from putting much work at risk.
inline Seconds checkpoint_interval(Seconds cost) {
  return std::clamp(100 * cost, 3.0, 600.0);
}

}  // namespace drover
