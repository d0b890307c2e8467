#pragma once

#include <string>
#include <vector>

#include "drover/jobs/runtime/config.h"

namespace drover {

struct SweepConfig : JobConfig {
  std::vector<std::string> grids;
  std::vector<std::string> samples;
  std::int64_t draws = 1;
  std::string metric;    ///< Empty for the trials' own.
  double reduction = 0;  ///< 0 for no halving.
  double first_rung = 0;
  int ranks_per_trial = 1;
};

}  // namespace drover
