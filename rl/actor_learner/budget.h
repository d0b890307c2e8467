#pragma once

#include <algorithm>
#include <optional>

#include "drover/optim/schedule.h"

namespace drover::rl {

/// Where a run ends: at whichever of these comes first.
struct Budget {
  std::optional<std::int64_t> updates;
  std::optional<std::int64_t> env_steps;

  double share_done(Progress progress) const {
    const auto share = [](std::int64_t done, std::optional<std::int64_t> all) {
      return all ? static_cast<double>(done) / static_cast<double>(*all) : 0;
    };
    return std::max(share(progress.steps, updates), share(progress.samples, env_steps));
  }

  bool reached(Progress progress) const { return share_done(progress) >= 1; }
};

}  // namespace drover::rl
