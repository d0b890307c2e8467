#pragma once

#include <span>
#include <string>

#include "drover/jobs/view/run_record.h"

namespace drover {

/// One HTML page that needs nothing else, and runs no script.
std::string write_report(std::span<const RunRecord> runs);

}  // namespace drover
