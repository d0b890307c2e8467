#pragma once

#include <string>
#include <vector>

#include "drover/jobs/run/run_config.h"
#include "drover/jobs/runtime/flags.h"

namespace drover {

const FlagTable<RunConfig>& run_flags();

/// As JobKind has them.
Settings read_script_settings(const std::vector<std::string>& arguments);
void refuse_script_conflicts(const Settings& given, const Settings& settings);

}  // namespace drover
