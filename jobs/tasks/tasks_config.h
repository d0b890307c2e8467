#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "drover/jobs/runtime/config.h"

namespace drover::tasks {

struct TasksConfig : JobConfig {
  std::vector<std::string> command;
  std::optional<int> cpus;  ///< These two are of each host.
  std::optional<double> store_memory;
  std::filesystem::path spill_folder;
  std::string metric;
};

}  // namespace drover::tasks
