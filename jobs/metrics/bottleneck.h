#pragma once

#include <optional>
#include <string>

#include "drover/core/clock.h"

namespace drover {

/// Where the actors' time went, and a learner's.
struct TimeSpent {
  Seconds environment = 0;
  Seconds inference = 0;
  Seconds actor_transfer = 0;
  Seconds blocked = 0;
  Seconds learning = 0;
  Seconds learner_transfer = 0;
  Seconds starved = 0;
};

/// A part that is the limit still loses some time to hand-overs, but not a third.
inline constexpr double kSaturated = 2.0 / 3;

/// What limits a run's throughput.
struct Bottleneck {
  std::string name;  ///< actors, learner or network.
  std::string advice;
  double actors_busy;  ///< Shares of their time.
  double learners_busy;

  std::string describe() const;
};

/// What the advice depends on.
struct Layout {
  bool screens = false;
  bool gpu = false;
  bool one_host = true;
  bool selects = false;
  int learners = 1;
  bool spare_ranks = true;  ///< Whether more learners need no more ranks.
  bool tf32 = false;
  bool take_turns = false;  ///< Actors and learners wait for each other by design.
  std::string reuses;       ///< The flag that says how often a step is learnt from, if one does.
};

/// Rollouts go round a closed loop, so some part of it is never idle. If neither end is, they are
/// on their way. Returns nothing if there is nothing to judge by.
std::optional<Bottleneck> find_bottleneck(const TimeSpent& time, const Layout& layout);

}  // namespace drover
