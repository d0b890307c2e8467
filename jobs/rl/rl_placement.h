#pragma once

#include <optional>
#include <vector>

#include "drover/jobs/resources/hardware.h"
#include "drover/jobs/rl/rl_config.h"

namespace drover {

/// Which ranks learn, serve and play, in that order. The learners serve, unless --servers gives a
/// count; and if no rank is left over, they play too. An algorithm that has no
/// learners has one server by default.
struct RlPlacement {
  RlPlacement(const RlConfig& config, int ranks);

  Placement learning;  ///< Its workers are the learners.
  std::vector<int> actors;

  const std::vector<int>& learners() const { return learning.workers; }
  /// Whether the actors' ranks have other roles.
  bool learners_act() const { return actors.front() == 0; }
  std::optional<int> actor_of(int rank) const;
};

/// The learners' hardware. An actor has one thread, and they have the cores that are left,
/// or all the cores if the actors wait while they learn from images.
Allotment allot_learners(const RlConfig& config, const RlPlacement& placement,
                         const std::vector<Location>& ranks,
                         const std::vector<RankInfo>& rank_infos);

}  // namespace drover
