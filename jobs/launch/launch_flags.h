#pragma once

#include <optional>
#include <string>
#include <vector>

#include "drover/jobs/runtime/config.h"
#include "drover/jobs/runtime/flags.h"

namespace drover {

struct LaunchConfig : JobConfig {
  std::optional<std::int64_t> ranks;
  std::string hosts;
  std::size_t spares = 0;
  std::optional<std::int64_t> min_ranks;
  Seconds probe_timeout = 0;
  bool requeue = false;

  // These come from variables.
  std::int64_t most_stalls = 0;
  Seconds linger = 0;
  Seconds grace = 0;
  std::optional<Seconds> silence;
};

const FlagTable<LaunchConfig>& launch_flags();

/// From the words before the --, and from the environment.
LaunchConfig read_launch_config(std::vector<std::string> words);

}  // namespace drover
