#pragma once

#include <span>
#include <vector>

#include "drover/workers/select/testing/holder.h"

namespace drover {

/// One client's part of a request.
struct Assignment {
  ClientId client = 0;
  SampleCounts samples;
  Seconds duration = 0;
};

/// Either a way to meet a request by a deadline, or the reason that there is none.
struct SampleFlow {
  /// Exactly what is wanted, from those who have anything to do, in the order given.
  std::vector<Assignment> assignments;
  /// If not empty, these categories together want more than can be supplied in time.
  Categories bottleneck;
};

/// A maximum flow from categories through clients, whose minimum cut is the bottleneck.
SampleFlow route_samples(std::span<const Holder> holders, const SampleCounts& wanted,
                         Seconds deadline);

}  // namespace drover
