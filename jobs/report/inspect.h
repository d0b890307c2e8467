#pragma once

#include <string>

#include "drover/jobs/report/run_record.h"

namespace drover {

/// As readable text.
std::string describe_run(const RunRecord& run);

/// One table of metrics, with a header.
std::string export_csv(const RunRecord& run, const std::string& table);

}  // namespace drover
