#pragma once

#include <optional>
#include <string>

#include "drover/jobs/runtime/config.h"
#include "drover/jobs/runtime/job_context.h"
#include "drover/ps/net/transport.h"

namespace drover {

/// Scores a checkpoint, with the rows shared among all ranks. On rank 0, `summary` becomes one line
/// of JSON. Every rank calls it with the same Config, and gets the job's error if it failed.
std::optional<Error> evaluate(Transport& transport, Clock& clock, const Config& config,
                              const JobContext& context, std::string& summary);

}  // namespace drover
