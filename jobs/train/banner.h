#pragma once

#include <string>
#include <vector>

#include "drover/jobs/train/footprint.h"
#include "drover/jobs/train/plan.h"

namespace drover {

/// What a job says as it starts: who is where, and what it understood. A dry run adds the memory
/// and the traffic to expect.
std::string banner(const Plan& plan, const Footprint& footprint, const std::vector<Location>& ranks,
                   const std::vector<RankInfo>& rank_infos,
                   const std::vector<std::string>& device_notices);

}  // namespace drover
