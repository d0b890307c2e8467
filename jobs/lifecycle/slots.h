#pragma once

#include <optional>
#include <set>
#include <utility>

#include "drover/ps/server/clocks.h"
#include "drover/ps/server/consistency.h"

namespace drover {

/// The places for participants in an asynchronous run. Participants come and go, so under ssp it is
/// the slots whose counts of pushes are held together.
class Slots {
 public:
  Slots(std::size_t count, Consistency consistency) : consistency_(consistency), pushes_(count) {
    for (std::size_t slot = 0; slot < count; ++slot) free_.emplace(0, slot);
  }

  std::size_t free() const { return free_.size(); }

  /// The one that is furthest behind, among those that may be filled now.
  std::optional<std::size_t> take() {
    if (free_.empty() || !consistency_.may_read(free_.begin()->first, pushes_.slowest()))
      return std::nullopt;
    return free_.extract(free_.begin()).value().second;
  }

  void release(std::size_t slot) {
    pushes_.tick(slot);
    free_.emplace(pushes_.of(slot), slot);
  }

 private:
  Consistency consistency_;
  Clocks pushes_;
  std::set<std::pair<std::int64_t, std::size_t>> free_;  // With their pushes first.
};

}  // namespace drover
