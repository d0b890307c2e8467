#pragma once

#include <string>

#include "drover/jobs/report/run_record.h"

namespace drover {

/// The share of a run's time that went neither to checkpoints nor to restarts, and what did.
std::string describe_goodput(const RunRecord& run);

/// A figure with a lane for each worker or actor. Empty if none has reported.
std::string timeline(const RunRecord& run);

}  // namespace drover
