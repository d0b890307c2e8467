#pragma once

#include <span>
#include <string>
#include <vector>

#include "drover/jobs/view/run_record.h"

namespace drover {

/// One HTML page that needs nothing else, and runs no script.
std::string write_report(std::span<const RunRecord> runs,
                         const std::vector<std::vector<std::string>>& trials = {});

}  // namespace drover
