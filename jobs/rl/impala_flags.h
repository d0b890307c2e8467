#pragma once

#include <string>
#include <vector>

#include "drover/jobs/runtime/flags.h"

namespace drover {

const Flags& impala_flags();

/// As read_train_settings does.
Settings read_impala_settings(const std::vector<std::string>& arguments);

}  // namespace drover
