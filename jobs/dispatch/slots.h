#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "drover/ps/consistency.h"

namespace drover {

/// The places for participants in an asynchronous run. Participants come and go, so under ssp it is
/// the slots whose counts of pushes are held together.
class Slots {
 public:
  Slots(std::size_t count, Consistency consistency) : consistency_(consistency), slots_(count) {}

  bool all_free() const { return std::ranges::none_of(slots_, &Slot::taken); }

  /// The one that is furthest behind, among those that may be filled now.
  std::optional<std::size_t> take() {
    const auto best = std::ranges::min_element(
        slots_, {}, [](const Slot& slot) { return std::pair(slot.taken, slot.pushes); });
    const std::int64_t slowest = std::ranges::min(slots_, {}, &Slot::pushes).pushes;
    if (best->taken || !consistency_.may_read(best->pushes, slowest)) return std::nullopt;
    best->taken = true;
    return best - slots_.begin();
  }

  void release(std::size_t slot) { slots_[slot] = {slots_[slot].pushes + 1, false}; }

 private:
  struct Slot {
    std::int64_t pushes = 0;
    bool taken = false;
  };

  Consistency consistency_;
  std::vector<Slot> slots_;
};

}  // namespace drover
