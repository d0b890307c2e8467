#pragma once

#include <cstddef>
#include <span>

#include "drover/workers/select/selector.h"

namespace drover {

/// How many of `pool` clients to select so that the first `participants` to finish can count.
/// Small pools round up, since a factor of 1.3 would leave three participants without a spare.
std::size_t overcommitted(std::size_t participants, double factor, std::size_t pool);

/// A client that was selected, but whose work came too late to count.
struct LateClient {
  ClientId client = 0;
  Seconds duration = 0;
};

/// Reports a whole round. The late get their own durations and the mean utility of the others, so
/// that they are judged by their speed alone. If nobody finished, they keep the utility they had.
void observe_round(Selector& selector, std::span<const Feedback> finished,
                   std::span<const LateClient> late);

}  // namespace drover
