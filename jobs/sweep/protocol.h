#pragma once

#include <cstdint>

#include "drover/ps/net/message.h"

namespace drover::wire {

// Between a sweep's scheduler, on rank 0, and its groups. These travel on the sweep's own Node, and
// never on a trial's.

/// To each rank of a group. The payload is the trial's flags.
struct RunTrial {
  static constexpr Kind kKind{Channel::worker, 0};
  std::size_t trial;
};

struct EndSweep {
  static constexpr Kind kKind{Channel::worker, 1};
};

struct Ruling {
  static constexpr Kind kKind{Channel::worker, 2};
  Boolean goes_on;
};

/// These two are from a group's first rank, with a Standing.
struct AtRung {
  static constexpr Kind kKind{Channel::coordinator, 0};
  std::size_t trial;
  std::size_t rung;
};

struct TrialEnded {
  static constexpr Kind kKind{Channel::coordinator, 1};
  std::size_t trial;
  std::size_t group;
  Boolean bad_input;
  Boolean disk_fault;  ///< It failed because its folder could not be written.
};

}  // namespace drover::wire
