#pragma once

#include "drover/jobs/metrics/summary.h"
#include "drover/jobs/rl/rl_config.h"
#include "drover/jobs/runtime/job.h"

namespace drover {

/// A job of reinforcement learning; see JobKind::run.
Outcome reinforce(Transport& transport, Clock& clock, const RlConfig& config,
                  const JobContext& context);

JobKind rl_job();
/// The same job, with other defaults.
JobKind impala_job();

}  // namespace drover
