#pragma once

#include <string>
#include <vector>

#include "drover/jobs/rl/rl_config.h"
#include "drover/jobs/runtime/flags.h"

namespace drover {

const FlagTable<RlConfig>& rl_flags();

/// As read_train_settings does.
Settings read_rl_settings(const std::vector<std::string>& arguments);
/// Likewise, with the algorithm and the policy of drover impala.
Settings read_impala_settings(const std::vector<std::string>& arguments);

void refuse_rl_conflicts(const Settings& given, const RlConfig& config);

}  // namespace drover
