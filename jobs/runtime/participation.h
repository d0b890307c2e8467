#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "drover/ps/server/consistency.h"
#include "drover/workers/data/partition.h"
#include "drover/workers/select/selectors.h"

namespace drover {

/// What the user asked of the choice of who trains.
struct SelectionRequest {
  std::optional<std::string> selector;
  std::optional<std::int64_t> participants;
  std::optional<double> overcommit;
  /// Changes to Oort's defaults, which are not known until the pool is.
  std::vector<std::function<void(OortOptions&)>> knobs;
  Partition partition;
  std::string profiles;

  std::string selector_name() const {
    return selector.value_or(participants || partition.clients > 0 ? "oort" : "all");
  }
  /// Whether the coordinator calls each participant for each push.
  bool takes_turns() const { return selector_name() != "all" || partition.clients > 0; }
};

/// That choice, with every default settled.
struct Participation {
  /// `eligible` of the `pool` have rows.
  Participation(const SelectionRequest& request, Sync sync, std::uint64_t seed, std::size_t pool,
                std::size_t eligible);

  SelectorOptions selector;
  std::size_t participants;  ///< Who count in a round, or who train at once.
  std::size_t invited;       ///< To a round.
  /// Without rounds, slots are filled this many at a time, for each choice looks at the whole pool.
  std::size_t at_once = 1;
};

}  // namespace drover
