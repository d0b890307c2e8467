#pragma once

#include <optional>
#include <string>

#include "drover/jobs/inference/inference_config.h"
#include "drover/jobs/runtime/job_context.h"
#include "drover/ps/net/transport.h"

namespace drover {

/// Scores a checkpoint, with the rows shared among all ranks. On rank 0, `summary` becomes one line
/// of JSON. Every rank calls it with the same EvaluateConfig, and gets the job's error if it
/// failed.
std::optional<Error> evaluate(Transport& transport, Clock& clock, const EvaluateConfig& config,
                              const JobContext& context, std::string& summary);

}  // namespace drover
