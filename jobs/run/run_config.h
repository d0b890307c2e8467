#pragma once

#include <string>
#include <vector>

#include "drover/jobs/runtime/config.h"

namespace drover {

struct RunConfig : TrainingConfig, PushConfig {
  std::vector<std::string> command;
  std::int64_t max_restarts = 0;
  std::string metric;  ///< Empty if none chooses the best model.

  /// Whether the script's optimizer takes the steps, be it one for each push.
  bool steps_locally() const { return chose("local-steps"); }
};

}  // namespace drover
