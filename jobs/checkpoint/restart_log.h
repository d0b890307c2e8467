#pragma once

#include <filesystem>
#include <vector>

#include "drover/core/clock.h"

namespace drover {

/// A time that drover launch had to start a run again.
struct Restart {
  Seconds train_seconds;  ///< Of the checkpoint that it went back to.
  Seconds lost_seconds;   ///< From that checkpoint until it trained again.
};

inline std::filesystem::path restart_log(const std::filesystem::path& out) {
  return out / "restarts.json";
}

/// None if the file is missing or unreadable.
std::vector<Restart> read_restarts(const std::filesystem::path& out);
void append_restart(const std::filesystem::path& out, Restart restart);

}  // namespace drover
