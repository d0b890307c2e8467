#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "drover/core/machine.h"

namespace drover {

/// drover launch sets it, alike for every start of its one command line.
inline constexpr const char* kLaunchIdVariable = "DROVER_LAUNCH_ID";

inline std::optional<std::string> launch_id() {
  return environment(kLaunchIdVariable);
}

/// For a sweep, launch also names a file in this one. Each rank then runs under a guard, which
/// makes that file if the rank dies, and hides the death from the launcher while the other trials
/// save.
inline constexpr const char* kLossFileVariable = "DROVER_LOSS_FILE";
inline constexpr double kSecondsToSaveTrials = 60;

/// Where the ranks of that launch keep things for its next start, on their own hosts.
inline std::filesystem::path launch_cache(const std::string& id) {
  return std::filesystem::path(environment("TMPDIR").value_or("/tmp")) / ("drover-" + id);
}

}  // namespace drover
