#pragma once

#include <string>
#include <vector>

#include "drover/jobs/resources/rank_info.h"
#include "drover/jobs/runtime/config.h"

namespace drover {

struct Allotment {
  Hardware hardware;
  std::vector<std::string> notices;  ///< Why workers that could have had a GPU do not.
  std::vector<std::string> warnings;
  bool lacks_cudnn = false;  ///< On some worker's GPU.

  /// Adds a warning if that bears on the model.
  void warn_of_missing_cudnn(bool convolves);
};

/// Shares out the cores and the GPUs, and forms the groups. `ranks` and `rank_infos` are by rank.
Allotment allot_hardware(const JobConfig& config, const GroupRequest& groups,
                         const Placement& placement, const std::vector<Location>& ranks,
                         const std::vector<RankInfo>& rank_infos,
                         const std::string& unbinding_advice);

}  // namespace drover
