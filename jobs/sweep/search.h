#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "drover/jobs/runtime/flags.h"
#include "drover/jobs/runtime/settings.h"

namespace drover {

/// The settings that a sweep tries.
struct Search {
  static constexpr std::int64_t kMostTrials = 100'000;

  std::vector<std::string> grids;    ///< As in "lr=0.1,0.01",
  std::vector<std::string> samples;  ///< and "lr=log:1e-4:1e-1".
  std::int64_t draws = 1;            ///< Of those, for each point of the grid.
  std::uint64_t seed = 0;
  /// Whether a grid's seeds all get the same draws, which makes them replicates. A sweep that was
  /// stored without this keeps a draw for each trial.
  bool seeds_share_draws = true;

  /// Each trial's own flags. More draws only add trials at the end. It refuses an unknown flag or
  /// an empty range, but leaves each trial to find fault with its values.
  std::vector<Settings> trials(const Flags& flags) const;
};

}  // namespace drover
