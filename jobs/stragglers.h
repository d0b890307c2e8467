#pragma once

#include <span>
#include <string>
#include <vector>

#include "drover/core/clock.h"

namespace drover {

/// What one worker has done in a launch.
struct Effort {
  double rows = 0;
  Seconds seconds = 0;  ///< Computing, without its waits.
};

struct Straggler {
  int worker = 0;
  int rank = 0;
  std::string host;
  double slowdown = 1;  ///< Its time for a row, over the median worker's.
  Seconds seconds = 0;  ///< What it took beyond that median.

  std::string describe() const;
};

/// Those at least twice as slow as the median, for long enough to matter; the costliest first.
/// Ranks and hosts are left for the caller.
std::vector<Straggler> find_stragglers(std::span<const Effort> efforts, Seconds train_seconds);

}  // namespace drover
