#pragma once

#include <string>
#include <vector>

#include "drover/jobs/rl/impala_config.h"
#include "drover/jobs/runtime/flags.h"

namespace drover {

const FlagTable<ImpalaConfig>& impala_flags();

/// As read_train_settings does.
Settings read_impala_settings(const std::vector<std::string>& arguments);

void refuse_impala_conflicts(const Settings& given, const ImpalaConfig& config);

}  // namespace drover
