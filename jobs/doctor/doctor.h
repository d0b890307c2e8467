#pragma once

#include <optional>

#include "drover/jobs/runtime/config.h"
#include "drover/jobs/runtime/job_context.h"
#include "drover/ps/net/transport.h"

namespace drover {

/// Checks the ranks, their GPUs and the links between them, and reports on rank 0's console as it
/// goes. Returns the first check that failed, on every rank. The transport ends as for `train`.
std::optional<Error> doctor(Transport& transport, Clock& clock, const JobConfig& config,
                            const JobContext& context);

}  // namespace drover
