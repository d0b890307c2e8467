#pragma once

#include "drover/jobs/metrics/summary.h"
#include "drover/jobs/runtime/job.h"
#include "drover/jobs/train/train_config.h"

namespace drover {

/// A supervised job; see JobKind::run.
Outcome train(Transport& transport, Clock& clock, const TrainConfig& config,
              const JobContext& context);

JobKind train_job();

}  // namespace drover
