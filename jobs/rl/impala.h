#pragma once

#include "drover/jobs/runtime/job.h"

namespace drover {

/// A job of reinforcement learning; see run_job.
Outcome impala(Transport& transport, Clock& clock, const Config& config, const JobContext& context);

}  // namespace drover
