#pragma once

#include <span>
#include <string>
#include <vector>

#include "drover/jobs/report/replicates.h"
#include "drover/jobs/report/run_record.h"

namespace drover {

/// A sweep's settings, as a heading and then rows.
struct SweepTable {
  std::string name;
  std::vector<std::vector<std::string>> rows;
};

/// One HTML page that needs nothing else, and runs no script.
std::string write_report(std::span<const RunRecord> runs, std::span<const SweepTable> sweeps,
                         std::span<const Replicates> policies);

}  // namespace drover
