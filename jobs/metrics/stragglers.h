#pragma once

#include <span>
#include <string>
#include <vector>

#include "drover/core/clock.h"

namespace drover {

/// What one worker has done in a launch.
struct Effort {
  double batches = 0;            ///< Not rows, for a short batch has the fixed costs of a full one.
  Seconds seconds = 0;           ///< Computing, without its waits.
  double cancelled_batches = 0;  ///< These show its pace, but held nobody up.
  Seconds cancelled_seconds = 0;

  double pace() const { return (seconds + cancelled_seconds) / (batches + cancelled_batches); }
};

struct Straggler {
  int worker = 0;
  int rank = 0;
  std::string host;
  double slowdown = 1;  ///< Its time for a batch, over the median worker's.
  Seconds seconds = 0;  ///< What it took beyond that median, in work that counted.

  std::string describe() const;
};

/// Those at least twice as slow as the median, for long enough to matter; the costliest first.
/// Ranks and hosts are left for the caller.
std::vector<Straggler> find_stragglers(std::span<const Effort> efforts, Seconds train_seconds);

}  // namespace drover
