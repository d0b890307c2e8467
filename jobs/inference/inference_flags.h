#pragma once

#include <string>
#include <vector>

#include "drover/jobs/runtime/flags.h"

namespace drover {

// The readers refuse flags that cannot go together.

const Flags& select_flags();
Settings read_select_settings(const std::vector<std::string>& arguments);

const Flags& predict_flags();
Settings read_predict_settings(const std::vector<std::string>& arguments);

const Flags& evaluate_flags();
Settings read_evaluate_settings(const std::vector<std::string>& arguments);

}  // namespace drover
