#pragma once

#include "drover/jobs/metrics/summary.h"
#include "drover/jobs/rl/impala_config.h"
#include "drover/jobs/runtime/job.h"

namespace drover {

/// A job of reinforcement learning; see JobKind::run.
Outcome impala(Transport& transport, Clock& clock, const ImpalaConfig& config,
               const JobContext& context);

JobKind impala_job();

}  // namespace drover
