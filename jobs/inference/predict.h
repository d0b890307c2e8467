#pragma once

#include <optional>
#include <string>

#include "drover/jobs/inference/inference_config.h"
#include "drover/jobs/runtime/job_context.h"
#include "drover/ps/net/transport.h"

namespace drover {

/// Runs a saved model on rows, which the ranks share. Every rank calls it. Rank 0 writes the
/// answers to
/// --out, or else gets them as `text`.
std::optional<Error> predict(Transport& transport, Clock& clock, const PredictConfig& config,
                             const JobContext& context, std::string& text);

}  // namespace drover
