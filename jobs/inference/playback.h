#pragma once

#include <optional>
#include <string>

#include "drover/jobs/inference/inference_config.h"
#include "drover/jobs/runtime/job_context.h"
#include "drover/ps/net/transport.h"

namespace drover {

/// Plays a saved policy for a number of episodes, which the ranks share. Every rank calls it, and
/// rank 0 gets the summary, as one line of JSON.
std::optional<Error> play_back(Transport& transport, Clock& clock, const EvaluateConfig& config,
                               const JobContext& context, std::string& summary);

}  // namespace drover
